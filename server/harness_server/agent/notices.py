"""Wording for what the daemon tells the model."""

from harness_protocol.events import UserCommand
from harness_protocol.values import Attachment
from harness_server.governor.wording import file_list
from harness_server.text import inert


def attachment(file: Attachment) -> str:
    return f"\n\n<file path={file_list([file.path], None)[1:-1]}>\n{inert(file.text, 'file')}\n</file>"


def user_command(event: UserCommand) -> str:
    return notice("For your information, the user ran this.", f"$ {event.command}\n{event.output}")


def notice(words: str, quoted: str | None) -> str:
    output = f"\n<output>\n{inert(quoted, 'output')}\n</output>" if quoted else ""
    return f"<harness>{words}</harness>{output}"
