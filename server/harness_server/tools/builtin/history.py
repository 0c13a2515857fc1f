"""The `history` tool, which searches and reads the conversation, including what was compacted."""

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from harness_protocol import events as ev
from harness_protocol.values import Preview
from harness_server.common.images import Picture
from harness_server.permissions.access import Internal
from harness_server.tools.tool import Context, Output, Proposal, Tool, ToolError

PAGE = 6000
MAX_HITS = 20
_CONTEXT = 100


class Arguments(Struct, frozen=True):
    query: Annotated[str, Meta(description="Text to find")] | None = None
    id: Annotated[int, Meta(ge=1, le=2**53, description="An entry to read")] | None = None
    offset: Annotated[int, Meta(ge=0, description="First character of the entry")] = 0


def _entry(event: ev.Event) -> tuple[str, str] | None:
    match event:
        case ev.UserMessage():
            files = "".join(f"\n\n{each.path}:\n{each.text}" for each in event.attachments)
            selections = "".join(f"\n\n{each.label}:\n{each.text}" for each in event.context if each.text)
            return "user", event.text + files + selections
        case ev.FilesAttached():
            return "attached", "\n\n".join(f"{each.path}:\n{each.text}" for each in event.attachments)
        case ev.UserCommand():
            who = "the worktree's set-up command" if event.setup else "the user's command"
            return who, f"$ {event.command}\n{event.output}"
        case ev.AssistantMessage():
            return "you", event.text
        case ev.ToolCall():
            return f"call of {event.tool}", msgspec.json.encode(event.arguments).decode()
        case ev.ToolResult():
            return f"result of {event.tool}", event.output
        case ev.CheckResult():
            return f"output of the check {event.name}", event.output
    return None


async def _read(seq: int, offset: int, ctx: Context) -> Output:
    event = next(iter(await ctx.log.events(seq - 1, seq)), None)
    if not event or ctx.log.is_rewound(event) or not (entry := _entry(event)):
        raise ToolError(f"There is no entry {seq}. Find one with query.")
    label, text = entry
    more = f"\n[Continue with offset={offset + PAGE}.]" if len(text) > offset + PAGE else ""
    images = event.images if isinstance(event, ev.UserMessage | ev.ToolResult) and not offset else ()
    pictures = [Picture(image.media_type, await ctx.log.blob(image.blob_id)) for image in images]
    return Output(f"[{seq}] {label}:\n{text[offset : offset + PAGE]}{more}", pictures=tuple(pictures))


def _hits(events: list[ev.Event], query: str) -> list[str]:
    hits = []
    for event in events:
        # Skip this tool's own calls, which contain the query and would crowd out real hits.
        if (entry := _entry(event)) and getattr(event, "tool", None) != TOOL.name:
            label, text = entry
            if (at := text.lower().find(query.lower())) >= 0:
                excerpt = " ".join(text[max(0, at - _CONTEXT) : at + len(query) + _CONTEXT].split())
                hits.append(f"id={event.seq} offset={max(0, at - _CONTEXT)} {label}: {excerpt}")
    return hits


async def _run(args: Arguments, ctx: Context) -> Output:
    if args.id:
        return await _read(args.id, args.offset, ctx)
    if not args.query:
        raise ToolError("Give query to search, or id to read an entry.")
    hits: list[str] = []
    after = 0
    while page := await ctx.log.events(after, after + 500):
        standing = [event for event in page if not ctx.log.is_rewound(event)]
        hits += await asyncio.to_thread(_hits, standing, args.query[:200])
        after = page[-1].seq
    if len(hits) > MAX_HITS:
        hits[MAX_HITS // 2 : -MAX_HITS // 2] = [f"[{len(hits) - MAX_HITS} more. Use a longer query.]"]
    return Output("\n".join(hits) or "No entry has that text. Try a shorter query.")


TOOL = Tool(
    "history",
    "Search or read earlier parts of this conversation that were compacted away.",
    Arguments,
    lambda args, ctx: Internal(),
    lambda args, ctx: Proposal(Preview("text", f"Look in the session's history for {args.query or args.id}")),
    _run,
    kind="search",
    verb="Look back at",
    uses_folder=False,
)
