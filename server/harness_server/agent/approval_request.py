"""Builds the request that asks a person to approve a call, with the scopes and modes that it offers."""

from harness_protocol import events as ev
from harness_protocol.values import ScopeOffer
from harness_server.agent.gate import CallConfig, NeedsApproval
from harness_server.common.text import clean
from harness_server.state import transitions
from harness_server.state.session import SessionState
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id, now


def request_approval(
    state: SessionState, call: OpenCall, ask: NeedsApproval, config: CallConfig
) -> list[Record]:
    """Returns nothing if the mode changed while the gate was deciding, so that it decides again."""
    if state.effective_mode != config.policy.mode:
        return []
    proposal = ask.proposal
    grants, for_folder = tuple(map(clean, ask.verdict.grants)), tuple(map(clean, ask.folder_grants))
    scopes = {"session": grants, "project": grants, "folder": for_folder}
    lasting = [ScopeOffer(scope, ", ".join(rules)) for scope, rules in scopes.items() if rules]
    edits_unasked = state.mode in ("sandbox-edit", "full-access")
    request = ev.ApprovalRequested(
        new_id(),
        call.id,
        call.request.tool,
        clean(ask.verdict.reason),
        proposal.preview,
        (ScopeOffer("once", None), *lasting),
        sandboxed=ask.verdict.sandboxed if proposal.preview.kind == "command" else None,
        expires=now(config.expiry_minutes * 60) if config.expiry_minutes else None,
        choices=proposal.choices,
        title=proposal.title,
        modes=("sandbox-edit",) if proposal.is_plan and not edits_unasked else (),
    )
    meta = md.ApprovalRequested(
        fingerprint=proposal.fingerprint,
        grants=grants,
        folder_grants=for_folder,
        planning=proposal.is_plan and state.planning,
    )
    return [Record(request, meta), transitions.pause("awaiting_human")]
