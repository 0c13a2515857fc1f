"""Wording for what the daemon tells the model."""

import re

from harness_protocol.events import UserCommand
from harness_protocol.values import Attachment
from harness_server.governor.wording import file_list


def attachment(file: Attachment) -> str:
    return f"\n\n<file path={file_list([file.path], None)[1:-1]}>\n{_inert(file.text, 'file')}\n</file>"


def user_command(event: UserCommand) -> str:
    return notice("For your information, the user ran this.", f"$ {event.command}\n{event.output}")


def notice(words: str, quoted: str | None) -> str:
    output = f"\n<output>\n{_inert(quoted, 'output')}\n</output>" if quoted else ""
    return f"<harness>{words}</harness>{output}"


def _inert(text: str, tag: str) -> str:
    """What a file or a command says must not be able to end its wrapper, or to speak as the daemon."""
    return re.sub(rf"<(?=\s*(?:/\s*{tag}|harness)(?![\w.-]))", r"<\\", text, flags=re.IGNORECASE)
