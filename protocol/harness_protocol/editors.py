"""What the `editor/` methods take: how an editor takes part in the reads and writes of its open files."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from harness_protocol.params import Name, Params, PathText
from harness_protocol.values import one_of

# How long the daemon waits for an editor's answer.
SECONDS_TO_ANSWER = 2
MAX_PATHS = 1000
MAX_DIAGNOSTICS = 100

EditorAction = Literal["save", "reload", "diagnose"]
Paths = Annotated[tuple[PathText, ...], Meta(max_length=MAX_PATHS)]


class AttachEditor(Params, frozen=True):
    """Asks for an `editor/request` about `paths`: absolute files, or folders with all below them.

    It replaces the connection's last one, so no `paths` detaches. With `session_id`, the editor is asked only
    for that session and its subagents, and each session has an attachment of its own.
    """

    paths: Paths
    actions: tuple[EditorAction, ...] = ("save", "reload")
    session_id: Name | None = None


class EditorWrite(Struct, frozen=True):
    """A file's whole text before and after the session wrote it."""

    path: str
    before: str
    after: str


class EditorRequest(Struct, frozen=True):
    """Asks an editor to act on `paths`, which are real paths, and then to call `editor/answer`.

    `save`: write the unsaved changes of these files, and of the files below these folders, to disk.
    `reload`: the session has just changed these files on disk. `writes` lets an editor put back an edit or an
    undo that its own save overwrote in that instant. It omits commands, large files and files with secrets.
    `diagnose`: report the errors that have appeared, in any file, since the turn changed these files.
    """

    request_id: str
    action: Annotated[str, one_of(EditorAction)]
    session_id: str
    paths: list[str]
    writes: tuple[EditorWrite, ...] = ()


class Diagnostic(Params, frozen=True):
    """An error that a language server reports. `line` counts from 1."""

    path: PathText
    line: Annotated[int, Meta(ge=1)]
    message: Annotated[str, Meta(max_length=2000)]
    source: Name | None = None


class EditorAnswer(Params, frozen=True):
    """Ends an `editor/request`. `unsaved` are the files whose buffers still differ from the disk."""

    request_id: Name
    unsaved: Paths = ()
    diagnostics: Annotated[tuple[Diagnostic, ...], Meta(max_length=MAX_DIAGNOSTICS)] = ()
