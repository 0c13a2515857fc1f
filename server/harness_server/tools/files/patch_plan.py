"""Works out what a patch makes of each file, without writing any."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from harness_server.common.text import clean, clip
from harness_server.tools.files import (
    change,
    diffs,
    legacy_text,
    notebook,
    notebook_edits,
    patch_matching,
    paths,
    whole_text,
)
from harness_server.tools.files.change import Change, Target
from harness_server.tools.files.document import Document, LineEdit
from harness_server.tools.files.patch_format import Section
from harness_server.tools.files.user_edits import UserEdit
from harness_server.tools.tool import Context, ToolError

_MAX_ERROR = 9000


class PatchedFile(Struct):
    """One file as it is on disk, and as the patch's sections leave it."""

    target: Target
    exists: bool
    # None if it does not exist, or is binary or too large to load.
    data: bytes | None
    # The file on disk that its content comes from: itself, or one that was moved here. None for a new one.
    source: Target | None
    # Whether only its cells were changed, if it is a notebook.
    by_cell: bool = True
    # Set once `data` is the user's version, and no longer the patch's.
    user_edit: UserEdit | None = None

    @property
    def is_edited_by_cell(self) -> bool:
        return self.by_cell and self.exists and self.target.path.suffix.lower() == notebook.SUFFIX

    @property
    def as_target(self) -> Target:
        return Target(self.target.path, self.target.name, self.exists, "", self.data)


class PatchPlan(Struct):
    """A patch applied in memory. Each section sees the result of those before it."""

    ctx: Context
    files: dict[Path, PatchedFile] = field(default_factory=dict)

    @classmethod
    def of(cls, sections: Sequence[Section], ctx: Context) -> "PatchPlan":
        """Raises one `ToolError` for all the files that the patch does not fit. Does blocking I/O."""
        plan, problems = cls(ctx), []
        for section in sections:
            try:
                {"add": plan._add, "delete": plan._delete, "update": plan._update}[section.action](section)
            except ToolError as error:
                problems.append(str(error))
        if problems:
            listed = clip("\n".join(problems), _MAX_ERROR)
            raise ToolError(f"No file was changed. Fix this, then send the whole patch again:\n{listed}")
        if not plan.changed:
            raise ToolError("The patch leaves every file as it is, so there is nothing to write.")
        return plan

    @property
    def changed(self) -> list[PatchedFile]:
        files = self.files.values()
        return [each for each in files if (each.exists, each.data) != (each.target.exists, each.target.data)]

    @property
    def shown(self) -> list[PatchedFile]:
        """The changed files as a diff lists them, with a moved one only under its new name."""
        renamed = {self._shown_source(each).path for each in self.changed if each.exists}
        return [each for each in self.changed if each.exists or each.target.path not in renamed]

    def use_user_versions(self) -> None:
        """Puts in the versions that the user made of the patch's files before allowing it."""
        for file in self.changed:
            data = self.ctx.edited.get(clean(str(file.target.path)))
            if data is not None and file.data is not None:
                file.user_edit = UserEdit(file.target.path, file.target.name, file.data, data)
                file.data = data

    def diff(self) -> str:
        return "".join(map(self._diff, self.shown))

    def _shown_source(self, file: PatchedFile) -> Target:
        """Returns the file that a diff starts from: another only if that one goes and this one is new."""
        source = file.source
        return (
            source if source and not (file.target.exists or self.files[source.path].exists) else file.target
        )

    def _diff(self, file: PatchedFile) -> str:
        source = self._shown_source(file)
        if file.data is None:
            return diffs.unified(source.name, change.text_of(source), None, self.ctx.redactor, source.name)
        if file.user_edit:
            return file.user_edit.diff(change.text_of(source), self.ctx, source.name)
        old, new = change.compared(source, Change(file.data, "", by_cell=file.is_edited_by_cell))
        return diffs.unified(source.name, old, new, self.ctx.redactor, new_name=file.target.name)

    def _open(self, name: str, *, creates: bool = False) -> PatchedFile:
        path = paths.resolve(name, self.ctx, creates=creates)
        if path not in self.files:
            target = change.inspect(path, self.ctx, creates=creates)
            if target.exists and not os.access(path, os.W_OK):
                with paths.as_tool_errors("change", path, self.ctx):
                    raise PermissionError(errno.EACCES, "The file is read-only")
            self.files[path] = PatchedFile(
                target, target.exists, target.data, target if target.exists else None
            )
        file = self.files[path]
        if not (creates or file.exists):
            raise ToolError(f"{file.target.name} is deleted or moved earlier in the patch.")
        return file

    def _create(self, name: str) -> PatchedFile:
        file = self._open(name, creates=True)
        if file.exists:
            raise ToolError(
                f"{file.target.name} exists already. Change it with *** Update File. To replace it, put "
                "*** Delete File for it earlier in the patch."
            )
        path = file.target.path
        others = (each.target for each in self.files.values() if each.exists)
        if clash := next(
            (each for each in others if each.path in path.parents or path in each.path.parents), None
        ):
            raise ToolError(f"{file.target.name} and {clash.name} cannot both be files. Rename one.")
        return file

    def _add(self, section: Section) -> None:
        file = self._create(section.path)
        data, _ = whole_text.encode(section.new_text, file.target)
        change.check_placeholders(file.target.data, data, self.ctx.redactor)
        file.exists, file.data, file.by_cell = True, data, False

    def _delete(self, section: Section) -> None:
        file = self._open(section.path)
        change.require_seen(file.target)
        file.exists, file.data, file.source = False, None, None

    def _update(self, section: Section) -> None:
        file = self._open(section.path)
        old = change.editable(file.as_target)
        if section.chunks:
            file.data = self._patched(file, old, section)
            change.check_placeholders(old, file.data, self.ctx.redactor)
        if section.move_to and paths.resolve(section.move_to, self.ctx, creates=True) != file.target.path:
            moved = self._create(section.move_to)
            moved.exists, moved.data, moved.source = True, file.data, file.source
            moved.by_cell = file.by_cell and not moved.target.exists
            file.exists, file.data, file.source = False, None, None

    def _patched(self, file: PatchedFile, old: bytes, section: Section) -> bytes:
        name, document = file.target.name, Document.parse(old)

        def locate(lines: list[str]) -> list[LineEdit]:
            return patch_matching.locate(section.chunks, lines, name, self.ctx.redactor)

        if cells := notebook.Notebook.parse(file.target.path, old):
            try:
                located = locate(notebook_edits.lines_of(cells))
            except ToolError as about_cells:
                # The patch may be for the JSON itself, such as its metadata.
                try:
                    located = locate(document.lines)
                except ToolError:
                    raise about_cells from None
            else:
                return notebook_edits.replace_lines(cells, located)
        else:
            located = locate(document.lines)
        file.by_cell, data = False, document.encode(document.replace_lines(located))
        if document.is_legacy:
            legacy_text.check_edit(name, old, data)
        return data
