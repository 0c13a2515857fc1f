"""The `edit_file` tool, which replaces exact text in a file."""

import itertools
import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from harness_server.permissions.access import Edit
from harness_server.redaction import Redactor, placeholders
from harness_server.tools.files import change, legacy_text, nearest, notebook_edits, notebook_text, paths
from harness_server.tools.files.change import Change, FileChanger, Target
from harness_server.tools.files.document import Document
from harness_server.tools.files.notebook import Notebook
from harness_server.tools.tool import PATH_ALIASES, Aliases, Pairs, Tool, ToolError

_MAX_LISTED = 20


class Arguments(Struct, frozen=True):
    path: str
    old_string: Annotated[str, Meta(description="Copied exactly from read_file, without the line numbers")]
    new_string: str
    replace_all: bool = False


def _plan(args: Arguments, target: Target, redactor: Redactor) -> Change:
    old, new = (re.sub("\r+\n", "\n", text) for text in (args.old_string, args.new_string))
    if not old:
        raise ToolError(
            "old_string is empty. To insert, give a neighbouring line as old_string and repeat it in "
            "new_string. To create a file or fill an empty one, use write_file."
        )
    if old == new:
        raise ToolError(
            "old_string and new_string are the same, line endings aside, so there is nothing to change. "
            "Put the changed text in new_string."
        )
    document = Document.parse(before := change.editable(target))
    notebook = Notebook.parse(target.path, before)
    if notebook and (by_cell := _edit_cells(notebook, old, new, args.replace_all, target.name)):
        return by_cell
    lines = list(itertools.islice(document.lines_with(old), _MAX_LISTED + 1))
    if not lines:
        shown = Document(notebook_text.for_model(notebook, redactor)) if notebook else document
        raise ToolError(f"old_string is not in {target.name}. {_suggestion(shown, old, new, redactor)}")
    places = ", ".join(map(str, lines[:_MAX_LISTED])) + (" and more" if len(lines) > _MAX_LISTED else "")
    if len(lines) > 1 and not args.replace_all:
        raise ToolError(
            f"old_string is in {target.name} more than once, at lines {places}. "
            "Add neighbouring lines to make it unique, or set replace_all to true."
        )
    if len(lines) > 1 and document.drops_differing_bytes(old, new):
        raise ToolError(
            f"Nothing was written: the matches at lines {places} only look alike, since each \ufffd stands "
            "for other bytes that are not UTF-8. Edit them one at a time, with neighbouring lines."
        )
    text, count = document.replace(old, new)
    where = f"line {lines[0]}" if count == 1 else f"{count} places, lines {places}"
    data = document.encode(text)
    if document.is_legacy:
        legacy_text.check_edit(target.name, before, data)
    return Change(data, f"Edited {target.name} at {where}.")


def _edit_cells(notebook: Notebook, old: str, new: str, everywhere: bool, name: str) -> Change | None:
    """Edits the text of a notebook's cells. Returns None if none has `old`, which may then be in the JSON."""
    sources = {index: Document(cell.source) for index, cell in enumerate(notebook.cells)}
    found = [index for index, each in sources.items() for _ in itertools.islice(each.lines_with(old), 2)]
    if not found:
        # read_file ends a cell's last line as it does any other.
        if (
            old.endswith("\n")
            and any(cell.text.endswith(old[:-1]) for cell in notebook.cells)
            and old.strip()
        ):
            return _edit_cells(notebook, old[:-1], new.removesuffix("\n"), everywhere, name)
        if old in notebook_text.for_model(notebook, Redactor({})) and old not in notebook.document.view:
            raise ToolError(
                "In a notebook, old_string must be from one cell's source, with no heading or output."
            )
        return None
    labels = [notebook.cells[index].label for index in dict.fromkeys(found)]
    cells = f"{'cell' if len(labels) == 1 else 'cells'} {', '.join(labels[:_MAX_LISTED])}"
    if len(found) > 1 and not everywhere:
        raise ToolError(
            f"old_string is in {name} more than once, in {cells}. "
            "Add neighbouring lines to make it unique, or set replace_all to true."
        )
    edited = {index: sources[index].replace(old, new)[0] for index in found}
    return Change(notebook_edits.with_sources(notebook, edited), f"Edited {name} in {cells}.", by_cell=True)


def _suggestion(document: Document, old: str, new: str, redactor: Redactor) -> str:
    placeholder = placeholders.find_first(old)
    shown = redactor.redact(document.text)
    if placeholder and (placeholder not in document.text or old in shown.replace("\r\n", "\n")):
        return (
            f"{placeholder} is not the file's text: it stands for a secret that is hidden from you. "
            "Match only text before or after it, in two edits if need be. To change the secret, ask the user."
        )
    return nearest.advice(shown, old, new)


_FILE_CHANGER = FileChanger[Arguments](lambda args: args.path, _plan, creates=False)


def _convert(given: dict[str, Any], _: str) -> Pairs:
    """Unpacks a list of one edit."""
    for name, value in given.items():
        match name, value:
            case "edits", [dict() as edit]:
                yield from edit.items()
            case "edits", [_, _, *_]:
                raise ToolError("edit_file makes one edit. Make a call for each, all in one reply.")
            case _:
                yield name, value


TOOL = Tool(
    "edit_file",
    "Change a file whose text you have seen. Replaces old_string, which must occur exactly "
    "once unless replace_all is true, with new_string.",
    Arguments,
    lambda args, ctx: Edit(paths.resolve(args.path, ctx)),
    _FILE_CHANGER.propose,
    _FILE_CHANGER.run,
    _FILE_CHANGER.versions,
    kind="edit",
    verb="Edit",
    hook_names=("Edit",),
    aliases=Aliases(
        ("MultiEdit",),
        PATH_ALIASES
        | {
            "old_text": "old_string",
            "new_text": "new_string",
            "old_str": "old_string",
            "new_str": "new_string",
        },
        convert=_convert,
    ),
)
