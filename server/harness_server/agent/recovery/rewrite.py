"""Has a tiny model write a file as plain text, in a request of its own with no tools and no history.

Such a model often knows the change, but cannot put it in a call. Its text becomes a `write_file` call.
"""

import re
import secrets

from msgspec.structs import replace

from harness_protocol.values import Attachment
from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_at_most
from harness_server.common.text import decode, escape_tags
from harness_server.providers.conversation import AssistantMessage, Call, Reply
from harness_server.state import notices

MAX_FILE_BYTES = 6000
MAX_TASK_CHARACTERS = 4000
MAX_REMARK_CHARACTERS = 1000

# One request for each attempt. They differ, since the same words would get the same text.
REQUESTS = (
    "Task: {task}\n\n{file}\n\n{remark}Rewrite {name} so that the task is done. Keep the existing content. "
    "Output only the full file.",
    "{file}\n\n{task}\n\nReply with the complete new content of {name} in one code block.",
)
_FENCE = lazy_regex(r"^ *`{3,}[^`\n]*$", re.MULTILINE)


def fits(file: Attachment, task: str) -> bool:
    """Whether a file is short, and has no code block that could be taken for the whole of the reply's."""
    is_short = len(file.text.encode()) <= MAX_FILE_BYTES and len(task) <= MAX_TASK_CHARACTERS
    return is_short and "```" not in file.text


def shows_exactly(file: Attachment, path: str) -> bool:
    """Whether a request would have the file's own text, with nothing cut or escaped. Does blocking I/O."""
    try:
        text = decode(read_at_most(path, 4 * MAX_FILE_BYTES))
    except OSError:
        return False
    return not text or escape_tags(file.text).rstrip().splitlines() == text.rstrip().splitlines()


def request(attempt: int, file: Attachment, task: str, remark: str) -> str:
    remark = f"{remark}\n\n" if 0 < len(remark) <= MAX_REMARK_CHARACTERS else ""
    return REQUESTS[attempt].format(task=task, file=notices.code_block(file), name=file.path, remark=remark)


def content_of(text: str, name: str) -> str:
    """Returns a reply's longest code block. Models leave out either fence, or both, and echo the name."""
    parts = _FENCE.split(text.strip("\n").removeprefix(f"{name}:\n"))
    blocks = [part for part in parts[1::2] if part.strip()] or parts[:1]
    return max(blocks, key=len).strip("\n") + "\n"


def as_call(reply: Reply, name: str) -> Reply:
    """Turns the reply to a request for a file's text into the call that writes it."""
    if reply.message.calls:
        # A replay has recorded the call.
        return reply
    arguments = {"path": name, "content": content_of(reply.message.text, name)}
    call = Call(secrets.token_hex(5)[:9], "write_file", arguments)
    if reply.shortfall:
        call = replace(call, arguments={}, fault=reply.shortfall.cause)
    return replace(reply, message=AssistantMessage("", (call,)), shortfall=None, more=False)
