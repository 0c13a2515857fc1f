"""Reads what is piped to a command."""

import os
import re
import select
import stat

import webencodings

from harness import Client, InvalidParams
from harness_cli.output.screen import echo_err
from harness_protocol import methods
from harness_protocol.limits import MAX_FRAME_IN, MAX_REDACTED, MIB
from harness_protocol.params import Redact


async def redacted(text: str, client: Client, session_id: str) -> str:
    """Hides the session's secrets in a command's piped output, in parts that end at a line if they can."""
    parts = re.findall(rf"(?s).{{1,{MAX_REDACTED}}}\Z|.{{1,{MAX_REDACTED - 1}}}\n|.{{{MAX_REDACTED}}}", text)
    return "".join(
        [(await client.call(methods.SESSION_REDACT, Redact(session_id, part))).text for part in parts]
    )


def piped_input(*, has_prompt: bool) -> str:
    try:
        kind = os.fstat(0).st_mode
    except OSError:
        return ""
    if stat.S_ISCHR(kind):
        return ""
    if not select.select([0], [], [], 1)[0]:
        # Programs that start others often leave them a socket that nobody will write to.
        if has_prompt and stat.S_ISSOCK(kind):
            echo_err(
                "No input came on stdin within a second, so none is sent. To wait, put `cat |` first.",
                dim=True,
            )
            return ""
        echo_err("Waiting for piped input to end. To give none, add </dev/null.", dim=True)
    with open(0, "rb", closefd=False) as piped:
        data = piped.read(MAX_FRAME_IN + 1)
    if len(data) > MAX_FRAME_IN:
        raise InvalidParams(
            f"The piped input is over {MAX_FRAME_IN // MIB} MiB. Name the file in the task instead."
        )
    text: str = webencodings.decode(data, "utf-8")[0]
    if "\ufffd" in text and "\0" in text:
        raise InvalidParams(
            "The piped input is binary, so nothing was sent. Name the file in the task instead, "
            "or attach an image with `harness run --image`."
        )
    if "\ufffd" in text:
        echo_err(
            "warning: some of the piped input is not UTF-8, and was replaced with \ufffd. "
            "To keep it, pipe it through iconv.",
            fg="yellow",
        )
    return text
