"""The text of notifications. It passes through other people's servers, so it reveals little."""

import re
from pathlib import PurePath

from msgspec import Struct

from harness_protocol.events import ApprovalRequested
from harness_protocol.values import SessionInfo

NAME_LENGTH = 60
ID_LENGTH = 8
# An approval has its own notification, a subagent wakes its parent, and whoever cancels knows it.
SILENT_STOP_REASONS = (None, "awaiting_human", "awaiting_child", "cancelled")
_OUTCOMES = {
    "done": "is done",
    "error": "ended in an error",
    "step_limit": "paused at its limit of steps",
    "token_limit": "paused at its limit of tokens",
    "cost_limit": "paused at its limit of cost",
    "time_limit": "paused at its limit of time",
    "repair_limit": "paused, as its checks keep failing",
    "looping": "paused, as it repeats itself",
    "interrupted": "was interrupted",
    "model_unavailable": "paused, as the model is unavailable",
    "no_credentials": "paused for want of a key",
}


class Notification(Struct, frozen=True):
    title: str
    body: str


def of_approval(approval: ApprovalRequested, info: SessionInfo, base_url: str | None) -> Notification:
    action = _link(base_url, f"approval={approval.approval_id}") or "Run: harness approvals"
    # Tasks are the user's words, so a subagent and its parent go by their ids.
    whose = (
        f", for subagent {_short_id(info)} of session {info.parent_id[:ID_LENGTH]}" if info.parent_id else ""
    )
    body = f"{_sanitize(approval.tool)} waits in {_place(info)}{whose}.\n{action}"
    return Notification("Harness needs an approval", body)


def of_stop(info: SessionInfo, base_url: str | None) -> Notification:
    action = _link(base_url, f"session={info.session_id}") or f"Run: harness attach {_short_id(info)}"
    title = "Harness has paused" if info.status == "paused" else "Harness has finished"
    outcome = _OUTCOMES.get(info.stop_reason or "", "stopped")
    verdict = f" ({info.verdict})" if info.verdict else ""
    return Notification(title, f"The turn in {_place(info)} {outcome}{verdict}.\n{action}")


def _link(base_url: str | None, fragment: str) -> str | None:
    if base_url is None:
        return None
    # An address behind a proxy may have been written with the proxy's password.
    return f"{re.sub(r'//[^/]*@', '//', base_url, count=1).rstrip('/')}/#{fragment}"


def _place(info: SessionInfo) -> str:
    return _sanitize(PurePath(info.folder or "").name) or f"session {_short_id(info)}"


def _short_id(info: SessionInfo) -> str:
    return info.session_id[:ID_LENGTH]


def _sanitize(text: str) -> str:
    """Clips a name, and replaces the characters that chat services read as markup, a link or a mention."""
    return re.sub(r"[^\w .+-]", "_", text[:NAME_LENGTH])
