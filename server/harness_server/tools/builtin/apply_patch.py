"""The `apply_patch` tool, which adds, changes, moves and deletes files, all together or not at all."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_protocol.params import ExplainCall
from harness_protocol.values import Preview
from harness_server.common.text import clean, clip, plural
from harness_server.permissions.access import Patch
from harness_server.store.records import digest
from harness_server.tools.files import change, locks, patch_format, paths
from harness_server.tools.files.patch_format import Section
from harness_server.tools.files.patch_plan import PatchedFile, PatchPlan
from harness_server.tools.tool import (
    Aliases,
    Context,
    FileEdit,
    FileVersions,
    FileWrite,
    Output,
    Proposal,
    Tool,
    ToolError,
)

_DESCRIPTION = """Add, change, move or delete files: all of them or, on any error, none. The format:
*** Begin Patch
*** Add File: PATH
+each line
*** Delete File: PATH
*** Update File: PATH
*** Move to: NEW_PATH (optional)
@@ a line above the change, such as its def (optional)
 unchanged line
-old line
+new line
*** End Patch
Start each change with @@, in the file's order, with 3 unchanged lines on each side. No line numbers."""
_BOTH = ("write_file", "edit_file")


class Arguments(Struct, frozen=True):
    patch: str


def _file_edits(arguments: Mapping[str, Any]) -> list[FileEdit]:
    sections = patch_format.parse(str(arguments.get("patch", "")))
    return [edit for section in sections for edit in _edits_of(section)]


def _edits_of(section: Section) -> Iterator[FileEdit]:
    if section.action == "add":
        yield FileEdit(section.path, ("write_file",), {"content": section.new_text}, creates=True)
        return
    old = "".join(f"{line}\n" for chunk in section.chunks for line in chunk.old)
    texts = {"old_string": old, "new_string": section.new_text}
    if section.action == "delete" or section.move_to:
        yield FileEdit(section.path, _BOTH[::-1], texts, removes=True)
    else:
        yield FileEdit(section.path, ("edit_file",), texts)
    if section.move_to:
        yield FileEdit(section.move_to, _BOTH, texts | {"content": section.new_text}, creates=True)


def _access(args: Arguments, ctx: Context) -> Patch:
    as_tools: list[tuple[Path, str]] = []
    for edit in _file_edits({"patch": args.patch}):
        if edit.path.endswith("/"):
            raise ToolError(f"{clip(edit.path, 200)} is a folder's name. A patch names only files.")
        # Resolving the path would remove the file that the link leads to.
        if edit.removes and paths.is_link(edit.path, ctx):
            raise ToolError(f"{clip(edit.path, 200)} is a symbolic link. Delete or move it with a command.")
        path = paths.resolve(edit.path, ctx, creates=edit.creates)
        as_tools += [(path, tool) for tool in edit.as_tools]
    return Patch(tuple(dict.fromkeys(path for path, _ in as_tools)), tuple(dict.fromkeys(as_tools)))


def _explain(call: ExplainCall, folder: Path, _: Path) -> Patch:
    path = Path(os.path.realpath(folder / os.path.expanduser(call.subject)))
    return Patch((path,), ((path, "edit_file" if path.exists() else "write_file"),))


def _plan(args: Arguments, ctx: Context) -> PatchPlan:
    return PatchPlan.of(patch_format.parse(args.patch), ctx)


def _fingerprint(plan: PatchPlan) -> str:
    return digest(" ".join(file.target.digest for file in plan.files.values()).encode())


def _propose(args: Arguments, ctx: Context) -> Proposal:
    plan = _plan(args, ctx)
    files, diff = plan.changed, plan.diff()
    names = tuple(clean(str(file.target.path)) for file in files)
    if len(files) == 1 and files[0].exists:
        return Proposal(Preview("diff", diff, path=names[0]), _fingerprint(plan))
    count = plural(len(plan.shown), "file")
    title = f"{'Change' if any(file.exists for file in files) else 'Delete'} {count}"
    return Proposal(
        Preview("diff", diff, cwd=clean(str(ctx.folder)), paths=names), _fingerprint(plan), title=title
    )


def _versions(args: Arguments, ctx: Context) -> FileVersions:
    files = _plan(args, ctx).changed
    for file in files:
        change.check_comparable(file.target, file.is_edited_by_cell)
    return {clean(str(file.target.path)): (file.target.data, file.data) for file in files}


def _prepare(args: Arguments, ctx: Context) -> tuple[list[FileWrite], Output]:
    plan = _plan(args, ctx)
    # The gate checked this too, but another session may have written since.
    if ctx.approved not in (None, _fingerprint(plan)):
        raise ToolError(
            "A file changed after the user approved this, so nothing was written. Read it, then call again."
        )
    plan.use_user_versions()
    listed = ", ".join(f"{_letter(file)} {paths.one_line(file.target.name)}" for file in plan.changed)
    notes, writes, seen = list[str](), [], dict[str, str]()
    for file in plan.changed:
        target, source = file.target, file.source or file.target
        writes.append(FileWrite(target.path, target.digest, file.data, source.path))
        if file.data is not None and not file.user_edit:
            warnings = change.warnings(target.path, source.data, file.data, ctx.redactor)
            notes += (f"{target.name}: {warning}" for warning in warnings)
            seen |= change.seen_after(target, file.data)
    summary = f"Applied the patch: {listed}" if listed else "No file was changed."
    text = "\n".join([clip(summary, 8000), *(clip(each, 500) for each in notes[:20])])
    for file in plan.files.values():
        if file.user_edit:
            note, known = file.user_edit.report(ctx)
            text += f"\n{note}"
            seen |= change.seen_after(file.target, known)
    removed = tuple(clean(str(write.path)) for write in writes if write.data is None)
    return writes, Output(text, seen=seen, diff=plan.diff(), removed=removed)


def _letter(file: PatchedFile) -> str:
    return "D" if not file.exists else "M" if file.target.exists else "A"


async def _run(args: Arguments, ctx: Context) -> Output:
    assert ctx.write_files
    async with locks.holding(lambda: _access(args, ctx).paths):
        writes, output = await asyncio.to_thread(_prepare, args, ctx)
        try:
            if writes:
                await ctx.write_files(writes, output, ctx)
        except HarnessError as error:
            raise ToolError(error.message) from error
    return output


def _subject(arguments: Mapping[str, Any]) -> str:
    headers = patch_format.HEADER.findall(str(arguments.get("patch", "")))
    names = [f"{' → ' if kind == 'Move to' else ', '}{path.strip()}" for kind, path in headers]
    return "".join(dict.fromkeys(names)).removeprefix(", ")


TOOL = Tool(
    "apply_patch",
    _DESCRIPTION,
    Arguments,
    _access,
    _propose,
    _run,
    _versions,
    kind="edit",
    verb="Patch",
    subject=_subject,
    aliases=Aliases(arguments=dict.fromkeys(("input", "patch_text", "diff"), "patch")),
    grammar=patch_format.GRAMMAR,
    file_edits=_file_edits,
    explain=_explain,
)
