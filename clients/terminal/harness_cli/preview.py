"""Shows an approval, and asks for the answer."""

from harness import Answer
from harness.turn import Approve
from harness_cli import keyboard
from harness_cli.screen import note, revealed, say
from harness_protocol.events import ApprovalRequested

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def show_request(request: ApprovalRequested, *, err: bool = True) -> None:
    preview = request.preview
    where = preview.path or (preview.cwd and f"in {preview.cwd}") or ""
    where = revealed(where).replace("\n", "\\n")
    say(f"? {request.tool} {where}".rstrip() + f" ({request.reason})", err=err, fg="yellow", bold=True)
    if preview.kind == "diff":
        show_diff(preview.text, err=err)
    else:
        # Every line has the bar, so that none can pass for Harness's own words.
        for line in revealed(preview.text).split("\n"):
            say(f"  │ {line}", err=err)


def show_diff(diff: str, *, err: bool = True) -> None:
    lines = diff.removesuffix("\n").split("\n")
    changed = [line for line in lines[2:] if line[:1] in "+- "]
    # In a file that is CRLF throughout, the carriage returns are only noise.
    if all(line.endswith("\r") for line in changed):
        lines = [line.removesuffix("\r") for line in lines]
    for line in lines:
        say(f"  │ {revealed(line)}", err=err, fg=_COLOURS.get(line[:1]))


def asker() -> Approve | None:
    return _ask if keyboard.terminal() else None


class NobodyThere(Exception):
    """The terminal's input ended at an approval."""

    def __init__(self, request: ApprovalRequested) -> None:
        self.request = request


async def _ask(request: ApprovalRequested) -> Answer:
    while (line := await keyboard.ask("Allow? [y/n]", fresh=True)) is not None:
        word, _, reason = line.partition(" ")
        if line.lower() in ("y", "yes"):
            return Answer(True)
        if word.lower().rstrip(",:") in ("n", "no"):
            return Answer(False, reason.strip() or None)
        note("Type y to allow, n to deny, or n and a reason for the model.", dim=True)
    raise NobodyThere(request)
