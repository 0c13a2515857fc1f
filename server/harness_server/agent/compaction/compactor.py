"""Runs a compaction: drops old tool output, summarises older steps if needed, and commits the result."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct, json
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import Usage
from harness_server.agent.compaction import plan
from harness_server.agent.compaction.summarise import Summariser, fallback_notes
from harness_server.agent.context.window import ContextUsage
from harness_server.agent.retry_wait import OutdatedError
from harness_server.providers.conversation import ModelClient, Prompt, ProviderError, UnavailableError
from harness_server.state import transitions
from harness_server.state.history import estimate_tokens, total_tokens
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record

# With less room than this for the conversation, a summary could not hold the task.
MIN_ROOM = 250
# The tokens that a request for a summary may take when the window is not known.
USUAL_REQUEST = 60_000
# The first compaction after an overflow keeps this many tokens, in case the server miscounted.
OVERFLOW_FLOOR = 2000


class Compactor(Struct, frozen=True):
    _journal: Journal
    _prompt: Prompt
    _open_model: Callable[[], Awaitable[ModelClient]]

    async def run(self, reason: str) -> None:
        """Compacts the conversation. On `HarnessError` it is unchanged, and the caller reports why."""
        chosen = self._journal.state.model
        summariser = Summariser(self._journal, await self._open_model(), chosen)
        try:
            await self._compact(reason, summariser)
        except (HarnessError, OutdatedError) as error:
            if (used := summariser.usage) != Usage():
                message = f"An unfinished compaction used {used.input_tokens + used.output_tokens:,} tokens."
                await self._journal.record([Record(ev.Warned(message, usage=used, cost=summariser.cost))])
            # After a change of model the compaction is still due, so the loop starts it again.
            if isinstance(error, HarnessError):
                raise

    async def _compact(self, reason: str, summariser: Summariser) -> None:
        state, model = self._journal.state, summariser.model
        history, prompt_tokens = state.history, estimate_tokens(self._prompt)
        usage = ContextUsage.read(history, prompt_tokens, model)
        planned, entries = len(history.entries), plan.portable(history.without_opening())
        if not entries:
            raise HarnessError("There is nothing to compact yet.")
        size = await asyncio.to_thread(total_tokens, entries)
        # A reload may have changed the opening block, and this compaction is when it takes effect.
        reloaded = replace(history, opening=state.instruction_state.opening)
        room = ContextUsage.read(reloaded, prompt_tokens, model).room
        if room is None:
            room = max(size, USUAL_REQUEST // 2)
        if room < MIN_ROOM:
            raise usage.overflow_error(history, self._prompt)
        if reason == "overflow":
            room = min(room, max(size * 3 // 4, OVERFLOW_FLOOR >> history.passes))

        notes = None
        kept = await asyncio.to_thread(plan.elide_old_output, entries, room // 2)
        # What is left is measured by the server's count, which may be far above the estimate.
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
            raise usage.overflow_error(history, self._prompt)

        warning = "Some of your messages did not fit, and were shortened. The model can look them up."
        warnings = [Record(ev.Warned(warning))] if plan.drops_user_messages(entries, kept) else []

        def commit(state: SessionState) -> list[Record]:
            # An answer to an approval may have added a result meanwhile.
            whole = [*kept, *plan.portable(state.history.entries[planned:])]
            tokens = prompt_tokens + state.history.compacted(state.instruction_state.opening, whole).tokens
            after = round(tokens * usage.scale)
            event = ev.Compacted(usage.size, after, summariser.usage, summariser.cost, notes)
            record = Record(event, md.Compacted(history=json.encode(whole).decode()))
            return [*warnings, *transitions.end_compaction(state, record)]

        await self._journal.record(commit)

    async def _notes(self, summariser: Summariser, cut: plan.Cut, request: int, reason: str) -> str:
        try:
            return await summariser.notes(cut.head, request, cut.room_for_notes)
        except ProviderError as error:
            # The fallback loses detail, so it is used only when the turn could not continue otherwise.
            can_wait = reason == "request" and error.kind != "context_overflow"
            if (
                can_wait
                or isinstance(error, UnavailableError)
                or error.kind in ("unauthorized", "no_credentials")
            ):
                raise
            message = f"No summary could be written, so older steps are only listed. {error.message}"
            await self._journal.record([Record(ev.Warned(message))])
            return fallback_notes(cut.head)
