"""A server's answer as a tool's output: bounded, redacted, and with its images fitted."""

from pathlib import Path

from harness_server.common.images import Picture, prepare_image
from harness_server.common.text import clean, escape_tags
from harness_server.mcp.listing import ToolResponse
from harness_server.processes.capture import RESULT_HEAD, RESULT_TAIL, Capture
from harness_server.redaction import Redactor
from harness_server.tools.tool import Output

MAX_IMAGES = 8


def output_of(answer: ToolResponse, spill: Path, own: Redactor, sessions: Redactor) -> Output:
    """`own` knows the secrets that only the server was given. Blocks."""
    pictures: list[Picture] = []
    lines = [part if isinstance(part, str) else _shown(part, pictures) for part in answer.parts]
    text = own.redact(escape_tags(clean("\n".join(lines)))) or "The tool gave no output."
    if len(data := text.encode()) > RESULT_HEAD + RESULT_TAIL:
        capture = Capture(spill, sessions)
        capture.feed(data)
        capture.close()
        text = capture.take()
    return Output(text, answer.failed, tuple(pictures))


def _shown(data: bytes, pictures: list[Picture]) -> str:
    if len(pictures) == MAX_IMAGES:
        return f"[An image was left out: a call shows up to {MAX_IMAGES}.]"
    try:
        pictures.append(prepare_image(data))
    except ValueError as error:
        return f"[An image was left out. {error}]"
    return f"[Image {len(pictures)}] {pictures[-1].note}".strip()
