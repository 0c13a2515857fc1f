"""The `edit_notebook` tool, which replaces, inserts or deletes a cell of a Jupyter notebook."""

import re
from typing import Literal

from msgspec import Struct

from harness_server.common.text import clip
from harness_server.permissions.access import Edit
from harness_server.redaction import Redactor
from harness_server.tools.files import change, notebook_edits, paths
from harness_server.tools.files.change import Change, FileChanger, Target
from harness_server.tools.files.notebook import Notebook
from harness_server.tools.tool import PATH_ALIASES, Aliases, Tool, ToolError


class Arguments(Struct, frozen=True):
    path: str
    cell_id: str | None = None
    new_source: str | None = None
    cell_type: Literal["code", "markdown", "raw"] | None = None
    edit_mode: Literal["replace", "insert", "delete"] = "replace"


def _plan(args: Arguments, target: Target, _: Redactor) -> Change:
    if not (notebook := Notebook.parse(target.path, change.editable(target))):
        raise ToolError(f"{target.name} is not a valid .ipynb notebook. Edit it as text.")
    if not notebook.has_ids:
        # A command may have given the numbers to other cells.
        change.require_seen(target)
    renumbered = "" if notebook.has_ids else " The cells after it have new numbers."
    source = re.sub("\r+\n", "\n", args.new_source or "")
    if args.edit_mode == "insert":
        index = 0 if args.cell_id is None else _index(args, notebook, target) + 1
        data, label = notebook_edits.insert(notebook, index, args.cell_type or "code", source)
        return Change(data, f"Inserted cell {label} in {target.name}.{renumbered}", by_cell=True)
    index = _index(args, notebook, target)
    cell = notebook.cells[index]
    if args.edit_mode == "delete":
        summary = f"Deleted cell {cell.label} of {target.name}.{renumbered}"
        return Change(notebook_edits.delete(notebook, index), summary, by_cell=True)
    summary = f"Replaced cell {cell.label} of {target.name}."
    if args.cell_type not in (None, cell.type):
        assert args.cell_type
        source = cell.source if args.new_source is None else source
        return Change(
            notebook_edits.with_type(notebook, index, args.cell_type, source), summary, by_cell=True
        )
    if args.new_source is None:
        raise ToolError('Give the cell\'s text as new_source. To remove the cell, set edit_mode to "delete".')
    if cell.span.value.get("outputs"):
        summary += " Its output is from before, until it is run again."
    return Change(notebook_edits.with_sources(notebook, {index: source}), summary, by_cell=True)


def _index(args: Arguments, notebook: Notebook, target: Target) -> int:
    labels = [cell.label for cell in notebook.cells]
    if args.cell_id in labels:
        return labels.index(args.cell_id)
    problem = f"has no cell {clip(args.cell_id, 80)!r}" if args.cell_id else "needs a cell_id"
    starts = (f"{cell.label} ({cell.type})" for cell in notebook.cells)
    raise ToolError(f"{target.name} {problem}. Its cells are: {clip(', '.join(starts), 4000) or 'none'}.")


_FILE_CHANGER = FileChanger[Arguments](lambda args: args.path, _plan, creates=False)

TOOL = Tool(
    "edit_notebook",
    "Replace or delete a cell of an .ipynb file, or insert one after cell_id (without it, at the top).",
    Arguments,
    lambda args, ctx: Edit(paths.resolve(args.path, ctx)),
    _FILE_CHANGER.propose,
    _FILE_CHANGER.run,
    _FILE_CHANGER.versions,
    kind="edit",
    verb="Edit",
    hook_names=("NotebookEdit",),
    aliases=Aliases(arguments=PATH_ALIASES | {"cell": "cell_id", "source": "new_source"}),
    hook_arguments={"new_source": "new_string"},
)
