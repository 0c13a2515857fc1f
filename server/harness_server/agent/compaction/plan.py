"""Decides what a compaction keeps, shortens and summarises. Does no I/O. Sizes are estimated tokens."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harness_server.providers.conversation import AssistantMessage, CallResult, UserMessage
from harness_server.state.history import ENVELOPE_TOKENS, Entry, estimate_tokens, total_tokens

# A text of at most this many tokens is never replaced by a pointer to the history tool.
SMALL = 60
_MIN_SUMMARY = 300
# Notices below this size are kept whole. Only the output of a user's command makes a longer one.
_MAX_NOTICE = 400
Group = list[Entry]
UserTexts = tuple[tuple[int, str], ...]

_PREFACE = (
    "<harness>The conversation was compacted here. The history tool searches and reads all of it.</harness>"
)
_FRAME_TOKENS = ENVELOPE_TOKENS + estimate_tokens(_PREFACE) + 30


class Cut(Struct, frozen=True):
    """A history split into a `head` to summarise and a `tail` to keep, with the summary's token budgets."""

    head: list[Entry]
    tail: list[Entry]
    room_for_user: int
    room_for_notes: int


def portable(entries: Sequence[Entry]) -> list[Entry]:
    """Strips what cannot survive a compaction: signed thinking, and what is sent again later."""
    return [
        replace(entry, message=replace(entry.message, native=None))
        if entry.kind == "reply"
        else entry.without_preamble()
        for entry in entries
        if entry.kind != "instructions"
    ]


def elide_old_output(entries: Sequence[Entry], target: int) -> list[Entry]:
    """Replaces old tool output, images and long arguments with pointers to the history tool."""
    groups = _groups(entries)
    start = min(_tail_start(groups, target // 2), len(groups) - 1)
    old = [entry for group in groups[:start] for entry in group]
    kept = [_shrunk(entry, None if entry.kind in ("user", "summary") else 0) for entry in old]
    return [*kept, *entries[len(old) :]]


def cut(entries: Sequence[Entry], target: int, room: int) -> Cut:
    """Splits a history into old steps to summarise and recent ones to keep, aiming at `target` tokens.

    The split falls between batches of calls, and the result never exceeds `room`.
    """
    groups = _groups(entries)
    start = _tail_start(groups, min(target, total_tokens(entries)) // 2)
    last = groups[-1]
    if start == len(groups) and (last[-1].kind != "reply" or _call_count(last[0])):
        # The model has not replied to the last group yet, so it is kept, shortened if need be.
        start -= 1
        while start and groups[start][0].kind == "notice":
            start -= 1
    head = [entry for group in groups[:start] for entry in group]
    if any(entry.kind == "user" for entry in entries[len(head) :]) and last[-1].kind in ("user", "notice"):
        # An unanswered user message matters more than the summary, so it gets most of the room.
        cap = room - (max(room // 8, min(_MIN_SUMMARY, room // 2)) if head else room // 20)
    else:
        cap = room // 2 if head else room * 3 // 4
    tail = _fit(entries[len(head) :], cap)
    if total_tokens(tail) > max(cap, room * 3 // 4) and _is_complete(last):
        # The last batch has too many calls to fit even as pointers, so it is summarised too.
        head, tail = list(entries), []
    used = total_tokens(tail)
    spare = max(0, max(room * 3 // 4 - used, (room - used) * 3 // 4) - _FRAME_TOKENS)
    notes = min(target // 3, spare // 2)
    return Cut(head, tail, min(spare - notes, room // 2), notes)


def drops_user_messages(before: Sequence[Entry], after: Sequence[Entry]) -> bool:
    kept = dict(_user_texts(after))
    return any(not kept.get(seq, "").startswith(text) for seq, text in _user_texts(before))


def summary_entry(plan: Cut, notes: str) -> Entry:
    words, notes = _fit_user_texts(plan.head, plan.room_for_user), shorten(notes, plan.room_for_notes, "[…]")
    texts = "".join(f"\n\n<user>\n{text}\n</user>" for _, text in words)
    # The notes are derived from tool output, so they must not be able to pose as the user or the daemon.
    escaped = re.sub(r"<(?=user|harness|/notes)", "&lt;", notes)
    text = f"{_PREFACE}{texts}\n\nYour own notes on the work so far:\n<notes>\n{escaped}\n</notes>"
    return Entry("summary", plan.head[-1].seq, UserMessage(text), words, notes)


def _user_texts(entries: Sequence[Entry]) -> list[tuple[int, str]]:
    messages = [(e.seq, e.message) for e in entries if e.kind == "user"]
    earlier = [word for entry in entries for word in entry.words]
    return earlier + [(seq, message.text) for seq, message in messages if isinstance(message, UserMessage)]


def _fit_user_texts(entries: Sequence[Entry], room: int) -> UserTexts:
    """Fits the user's messages in `room`, keeping the first (the task) and the latest, cut if long."""
    texts = _user_texts(entries)
    while len(texts) > 1 and sum(min(estimate_tokens(text), 2 * SMALL) + 6 for _, text in texts) > room:
        del texts[1]
    cap = _largest_share([estimate_tokens(text) for _, text in texts], room - 6 * len(texts))
    return tuple((seq, shorten(text, cap, _pointer(seq))) for seq, text in texts)


def shorten(text: str, tokens: int, mark: str) -> str:
    """Shortens a text to about `tokens` by replacing its middle with `mark`."""
    keep = len(text)
    shorter = text
    while keep and (weight := estimate_tokens(shorter)) > max(tokens, estimate_tokens(mark)):
        keep = min(keep - 1, keep * tokens * 19 // (weight * 20)) if tokens > 0 else 0
        shorter = f"{text[: keep * 2 // 3]}\n{mark}\n{text[len(text) - keep // 3 :]}" if keep else mark
    return shorter


def _groups(entries: Sequence[Entry]) -> list[Group]:
    """Groups each model reply with its tool results. Any other entry is a group of its own."""
    groups: list[Group] = []
    for entry in entries:
        if entry.kind == "result":
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def _call_count(entry: Entry) -> int:
    return len(entry.message.calls) if isinstance(entry.message, AssistantMessage) else 0


def _is_complete(group: Group) -> bool:
    return len(group) - 1 == _call_count(group[0])


def _tail_start(groups: list[Group], room: int) -> int:
    start = len(groups)
    while start > 1 and (room := room - total_tokens(groups[start - 1])) >= 0:
        start -= 1
    return start


def _fit(entries: Sequence[Entry], room: int) -> list[Entry]:
    """Shrinks entries to `room` tokens: cuts the longest texts first, and drops images only if it must."""
    if total_tokens(entries) <= room:
        return list(entries)
    for images, floor in ((True, 4 * SMALL), (False, 0)):
        cap = room
        while cap >= floor:
            shorter = [_shrunk(entry, cap, images) for entry in entries]
            if total_tokens(shorter) <= room or not cap:
                return shorter
            cap = cap * 3 // 4
    raise AssertionError("the last round ends at zero")


def _largest_share(sizes: list[int], room: int) -> int:
    """Finds the largest cap on each size that keeps their sum within `room`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return max(0, room // (len(sizes) - done))
        room -= size
    return max(sizes, default=0)


def _shrunk(entry: Entry, cap: int | None, images: bool = False) -> Entry:
    """Returns a history entry with each of its texts cut to `cap` tokens. A `cap` of None cuts no text."""

    def short(text: str, seq: int) -> str:
        return text if cap is None or estimate_tokens(text) <= SMALL else shorten(text, cap, _pointer(seq))

    def short_value(value: Any, seq: int) -> Any:
        if cap is None or estimate_tokens(value) <= max(cap, SMALL):
            return value
        return short(value, seq) if isinstance(value, str) else _pointer(seq)

    message = entry.message
    if isinstance(message, AssistantMessage):
        # A reply's calls are logged as the events right after it, which gives their sequence numbers.
        calls = tuple(
            replace(call, arguments={name: short_value(value, seq) for name, value in call.arguments.items()})
            for seq, call in enumerate(message.calls, entry.seq + 1)
        )
        text = short(message.text, entry.seq) if cap else message.text
        return replace(entry, message=replace(message, text=text, calls=calls))
    kept = message.images if images else ()
    note = "" if kept == message.images else f"\n[An image was put aside: history(id={entry.seq}) shows it.]"
    if isinstance(message, CallResult):
        output = short(message.output, entry.seq) + note
        return replace(entry, message=replace(message, output=output, images=kept))
    if entry.kind == "notice" and estimate_tokens(message.text) < _MAX_NOTICE:
        return entry
    return replace(entry, message=UserMessage(short(message.text, entry.seq) + note, kept))


def _pointer(seq: int) -> str:
    return f"[Put aside to save room: history(id={seq}) reads it.]"
