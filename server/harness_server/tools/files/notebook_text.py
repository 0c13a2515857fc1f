"""Shows a notebook as text: its cells with short outputs for the model, and its sources for a diff."""

from collections.abc import Iterator
from typing import Any

from harness_server.common.text import clean, clip
from harness_server.processes.capture import plain_text
from harness_server.redaction import Redactor
from harness_server.tools.files import diffs
from harness_server.tools.files.notebook import Cell, Notebook, multiline

# Of one cell's outputs: the lines that are kept at each end, and the characters of each.
_OUTPUT_LINES = 15
_OUTPUT_WIDTH = 200
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex")


def heading(label: str, kind: str) -> str:
    return f"[cell {label}: {kind}]"


def for_model(notebook: Notebook, redactor: Redactor) -> str:
    language = _dig(notebook.get("metadata"), "kernelspec", "language")
    language = language or _dig(notebook.get("metadata"), "language_info", "name")
    lines = [f"[Jupyter notebook{f' in {language}' if language else ''}. Cells: {len(notebook.cells)}]"]
    for cell in notebook.cells:
        lines += [heading(cell.label, cell.type), *source_lines(cell)]
        listed = cell.span.value.get("outputs")
        outputs = (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
        # Redact first, since a cut can split a secret.
        if text := redactor.redact(clean(plain_text("".join(map(_output, outputs))))).strip("\n"):
            lines += ["[output]", *_shortened(text.split("\n"))]
    return clean("\n".join(lines)) + "\n"


def source_lines(cell: Cell) -> list[str]:
    return cell.text.split("\n") if cell.text else []


def for_diff(old: Notebook, new: Notebook) -> tuple[str, str]:
    """Returns both versions' sources. A cell that has only a number keeps it, so that it shows no change."""
    labels = [cell.label for cell in new.cells]
    if not new.has_ids and len(old.cells) != len(new.cells):
        before, after = ([repr(cell.span.value) for cell in each.cells] for each in (old, new))
        labels = ["new"] * len(labels)
        for tag, start, end, new_start, new_end in diffs.opcodes(before, after):
            if tag == "equal":
                labels[new_start:new_end] = [cell.label for cell in old.cells[start:end]]
    return _sources(old, [cell.label for cell in old.cells]), _sources(new, labels)


def _sources(notebook: Notebook, labels: list[str]) -> str:
    cells = zip(notebook.cells, labels, strict=True)
    lines = (line for cell, label in cells for line in (heading(label, cell.type), *source_lines(cell)))
    return clean("".join(f"{line}\n" for line in lines))


def _output(output: dict[str, Any]) -> str:
    if output.get("output_type") == "stream":
        # One line may be spread over several outputs.
        return multiline(output.get("text"))
    if output.get("output_type") == "error":
        frames = output.get("traceback")
        trace = "\n".join(map(str, frames)) if isinstance(frames, list) else ""
        return (trace or f"{output.get('ename')}: {output.get('evalue')}") + "\n"
    data = output["data"] if isinstance(output.get("data"), dict) else {}
    text = next((multiline(data[kind]).rstrip("\n") for kind in _TEXT_TYPES if kind in data), "")
    left_out = [kind for kind in data if kind.startswith("image/") or not text]
    return "".join(f"{line}\n" for line in (text, left_out and f"[{', '.join(left_out)} left out]") if line)


def _shortened(lines: list[str]) -> Iterator[str]:
    if (hidden := len(lines) - 2 * _OUTPUT_LINES) > 1:
        lines = [*lines[:_OUTPUT_LINES], f"[... {hidden:,} more lines]", *lines[-_OUTPUT_LINES:]]
    return (f"| {clip(line, _OUTPUT_WIDTH)}" for line in lines)


def _dig(value: object, *names: str) -> str:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return clip(value, 40) if isinstance(value, str) else ""
