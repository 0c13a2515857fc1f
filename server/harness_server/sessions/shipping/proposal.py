"""Asks the session's model for a commit message, in a request of its own with no tools and no history."""

import re
from collections.abc import Awaitable, Callable
from importlib.resources import files

from harness_protocol import events as ev
from harness_protocol.limits import MAX_COMMIT_MESSAGE
from harness_protocol.shipping import CommitPreview
from harness_protocol.values import Usage
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip, escape_tags
from harness_server.providers.conversation import ModelClient, Prompt, ProviderError, Retry, UserMessage
from harness_server.redaction import Redactor
from harness_server.sessions.log import SessionLog
from harness_server.sessions.shipping.checkout import Repository
from harness_server.store.records import Record

MAX_DIFF = 60_000
_FENCED = lazy_regex(r"```\w*\n(.*?)\n```", re.DOTALL)


class _Listener:
    """Logs what the request costs, and gives up where a turn would wait: the user can type a message."""

    def __init__(self, log: SessionLog) -> None:
        self._log = log

    def delta(self, kind: str, text: str) -> None:
        pass

    async def charge(self, usage: Usage, cost: float | None) -> None:
        await self._log.write([Record(ev.CommitMessageRequested(usage, cost))], sync=False)

    async def retrying(self, retry: Retry) -> None:
        if retry.seconds:
            raise ProviderError("The model is not answering. Write the message yourself, or try again.")

    async def wait(self, sleep: Callable[[], Awaitable[None]]) -> None:
        await sleep()


def recent_messages(repo: Repository) -> str:
    """Returns the latest commits' messages, as examples of the style. Does blocking I/O."""
    if not repo.resolve("HEAD"):
        return ""
    found = repo.read("log", "-10", "--no-merges", "--no-show-signature", "-z", "--format=%B", "HEAD", "--")
    return found.decode(errors="replace")


async def propose(
    model: ModelClient, log: SessionLog, preview: CommitPreview, recent: str, redactor: Redactor
) -> str:
    # A token is about four characters, so the diff takes about a quarter of a small window.
    room = min(MAX_DIFF, model.window or MAX_DIFF)
    names = "\n".join(f"{each.status} {each.path}" for each in preview.files if each.chosen)
    parts = {
        "recent_messages": "\n---\n".join(
            clip(each.strip(), 400) for each in redactor.redact(recent).split("\0") if each
        ),
        "task": redactor.redact(log.info.title or ""),
        "files": clip(redactor.redact(names), room // 4),
        "diff": clip(preview.diff, room),
    }
    text = "\n\n".join(f"<{tag}>\n{escape_tags(part, tag)}\n</{tag}>" for tag, part in parts.items())
    prompt, listener = (
        Prompt(files(__package__).joinpath("message.txt").read_text("utf-8"), ()),
        _Listener(log),
    )
    reply = await model.reply(prompt, [UserMessage(text)], {}, listener)
    await listener.charge(reply.usage, reply.cost)
    message = reply.message.text.strip()
    if reply.shortfall or not message:
        raise ProviderError("The model proposed no message. Write one yourself, or try again.")
    fenced = _FENCED.fullmatch(message)
    return clip(clean(redactor.redact(fenced[1] if fenced else message)), MAX_COMMIT_MESSAGE)
