"""Converts an MCP response to tool output, with secrets redacted, long text cut and images resized."""

from pathlib import Path

from harness_server.common.images import Picture, prepare_image
from harness_server.common.text import clean, escape_tags
from harness_server.mcp.listing import ToolResponse
from harness_server.processes.capture import RESULT_HEAD, RESULT_TAIL, Capture
from harness_server.redaction import Redactor
from harness_server.tools.tool import Output

MAX_IMAGES = 8


def output_of(response: ToolResponse, spill: Path, own: Redactor, session_redactor: Redactor) -> Output:
    """Builds a tool's output from a response. `own` redacts the server's secrets. Does blocking I/O."""
    pictures: list[Picture] = []
    lines = [part if isinstance(part, str) else _add_picture(part, pictures) for part in response.parts]
    text = own.redact(escape_tags(clean("\n".join(lines)))) or "The tool gave no output."
    if len(data := text.encode()) > RESULT_HEAD + RESULT_TAIL:
        capture = Capture(spill, session_redactor)
        capture.feed(data)
        capture.close()
        text = capture.take()
    return Output(text, response.failed, tuple(pictures))


def _add_picture(data: bytes, pictures: list[Picture]) -> str:
    if len(pictures) == MAX_IMAGES:
        return f"[An image was left out: a call shows up to {MAX_IMAGES}.]"
    try:
        pictures.append(prepare_image(data))
    except ValueError as error:
        return f"[An image was left out. {error}]"
    return f"[Image {len(pictures)}] {pictures[-1].note}".strip()
