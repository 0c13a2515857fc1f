"""Encodes the text that replaces all of a file, in that file's encoding and with its line endings."""

from harness_server.tools.files import legacy_text
from harness_server.tools.files.change import Target
from harness_server.tools.files.document import Document
from harness_server.tools.tool import ToolError


def encode(text: str, target: Target) -> tuple[bytes, list[str]]:
    """Returns the file's new bytes, and sentences for the model on what was kept or lost."""
    if target.data is None:
        return text.encode(), []
    old, notes = Document.parse(target.data), []
    if old.has_stray_bytes and "\ufffd" in text:
        raise ToolError(
            f"{target.name} is not UTF-8, and writing \ufffd would destroy the bytes that it stands for. "
            "Edit only the lines that change, which keeps them."
        )
    if old.is_legacy:
        if not text.isascii():
            raise legacy_text.refusal(target.name, "text that is not ASCII would change its encoding")
        notes.append("It held text that was not UTF-8, which is now gone.")
    if old.newline != "\n" and "\r" not in text:
        text = text.replace("\n", old.newline)
        ending = "CR" if old.newline == "\r" else "CRLF"
        notes.append(f"It keeps its {ending} line endings.")
    if old.bom:
        text = text.removeprefix("\ufeff")
    return Document("", old.bom).encode(text), notes
