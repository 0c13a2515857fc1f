"""One compaction. Until it commits, nothing has changed."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.agent.compaction import plan
from harness_server.agent.compaction.summarise import Summariser, fallback_notes
from harness_server.agent.context import window
from harness_server.agent.context.window import ContextUsage
from harness_server.providers.conversation import ModelClient, Prompt, ProviderError
from harness_server.state import transitions
from harness_server.state.history import Entry, estimate_tokens, total_tokens
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record

# With less room than this for the conversation, a summary could not hold the task.
MIN_ROOM = 250
# What a request for a summary may take when the window is not known.
USUAL_REQUEST = 60_000
# After an overflow, a history is not squeezed below this at first: the server may have miscounted.
OVERFLOW_FLOOR = 2000


def context_overflow_error(state: SessionState, prompt: Prompt, usage: ContextUsage) -> HarnessError:
    return HarnessError(
        f"The conversation does not fit the model's window, and compacting gains no room. "
        f"{window.describe(state.history, prompt, usage)} Use a model with a larger window, or "
        "start a session with a lower `instructions.max_bytes`.",
        kind="context_overflow",
    )


class Compactor:
    def __init__(
        self, journal: Journal, prompt: Prompt, open_model: Callable[[], Awaitable[ModelClient]]
    ) -> None:
        self._journal = journal
        self._prompt = prompt
        self._open_model = open_model

    async def run(self, reason: str) -> None:
        """Raises `HarnessError`, and then leaves it to the caller to say that the compaction failed."""
        state, model = self._journal.state, await self._open_model()
        history, prompt_tokens = state.history, estimate_tokens(self._prompt)
        usage = ContextUsage.read(history, prompt_tokens, model.window, model.max_output_tokens)
        planned, entries = len(history.entries), plan.portable(history.without_opening())
        if not entries:
            raise HarnessError("There is nothing to compact yet.")
        size = await asyncio.to_thread(total_tokens, entries)
        # A reload may have changed the opening block, and this compaction is when it takes effect.
        empty = replace(history, opening=state.instruction_state.opening)
        room = ContextUsage.read(empty, prompt_tokens, model.window, model.max_output_tokens).room
        if room is None:
            room = max(size, USUAL_REQUEST // 2)
        if room < MIN_ROOM:
            raise context_overflow_error(state, self._prompt, usage)
        if reason == "overflow":
            room = min(room, max(size * 3 // 4, OVERFLOW_FLOOR >> history.passes))

        summariser, notes = Summariser(self._journal, model), None
        kept = await asyncio.to_thread(plan.elide_old_output, entries, room // 2)
        # By the server's count, which may be far above the estimate.
        left = (usage.size - usage.fixed) / usage.scale - (size - total_tokens(kept))
        if reason != "full" or left > room // 2:
            cut = await asyncio.to_thread(plan.cut, entries, room // 2, room)
            kept = cut.tail
            if cut.head:
                request = room if reason == "overflow" else int((usage.limit or USUAL_REQUEST) / usage.scale)
                notes = await self._notes(summariser, cut, request, reason)
                kept = [plan.summary_entry(cut, notes), *kept]
        if kept == entries and history.opening == state.instruction_state.opening and reason == "request":
            raise HarnessError("There is nothing to compact yet.")
        gained = history.compacted(state.instruction_state.opening, kept).tokens < history.tokens
        if reason == "overflow" and not gained and (history.passes or notes is None):
            raise context_overflow_error(state, self._prompt, usage)

        said = "Some of your messages did not fit, and were shortened. The model can look them up."
        warnings = [Record(ev.Warned(said))] if plan.drops_user_messages(entries, kept) else []

        def commit(state: SessionState) -> list[Record]:
            # An answer to an approval may have added a result meanwhile.
            whole: list[Entry] = [*kept, *plan.portable(state.history.entries[planned:])]
            after = prompt_tokens + state.history.compacted(state.instruction_state.opening, whole).tokens
            event = ev.Compacted(
                usage.size, round(after * usage.scale), summariser.usage, summariser.cost, notes
            )
            return [
                *warnings,
                *transitions.end_compaction(
                    state, Record(event, md.Compacted(history=msgspec.json.encode(whole).decode()))
                ),
            ]

        await self._journal.record(commit)

    async def _notes(self, summariser: Summariser, cut: plan.Cut, request: int, reason: str) -> str:
        try:
            return await summariser.notes(cut.head, request, cut.room_for_notes)
        except ProviderError as error:
            # Without a summary the model loses the thread, so that is only for a turn that could not go on.
            if error.kind in ("unauthorized", "no_credentials") or (
                reason == "request" and error.kind != "context_overflow"
            ):
                raise
            message = f"No summary could be written, so older steps are only listed. {error.message}"
            await self._journal.record([Record(ev.Warned(message))])
            return fallback_notes(cut.head)
