"""Reads what is piped to a command."""

import os
import select
import stat

from harness import InvalidParams
from harness_cli.input.files import decode
from harness_cli.output.screen import echo_err, warn
from harness_protocol.limits import MAX_FRAME_IN, MIB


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
            echo_err("No input came on stdin in 1 s, so none is sent. To wait, put `cat |` first.", dim=True)
            return ""
        echo_err("Waiting for piped input to end. To give none, add </dev/null.", dim=True)
    with open(0, "rb", closefd=False) as piped:
        data = piped.read(MAX_FRAME_IN + 1)
    if len(data) > MAX_FRAME_IN:
        raise InvalidParams(
            f"The piped input is over {MAX_FRAME_IN // MIB} MiB. Name the file in the task instead."
        )
    text = decode(data)
    if "\ufffd" in text and "\0" in text:
        raise InvalidParams(
            "The piped input is binary, so nothing was sent. Name the file in the task instead, "
            "or attach an image with `harness run --image`."
        )
    if "\ufffd" in text:
        warn(
            "some of the piped input is not UTF-8, and was replaced with \ufffd. "
            "To keep it, pipe it through iconv."
        )
    return text
