"""The `write_file` tool, which creates a file or replaces its content."""

from msgspec import Struct

from harness_server.common.text import plural
from harness_server.permissions.access import Edit
from harness_server.redaction import Redactor
from harness_server.tools.files import change, paths, whole_text
from harness_server.tools.files.change import Change, FileChanger, Target
from harness_server.tools.tool import PATH_ALIASES, Aliases, Context, Tool, ToolError


class Arguments(Struct, frozen=True):
    path: str
    content: str


def _access(args: Arguments, ctx: Context) -> Edit:
    if not args.path or args.path.endswith("/"):
        raise ToolError("path must end in a file's name. The folders that lead to it are made for you.")
    return Edit(paths.resolve(args.path, ctx, creates=True))


def _plan(args: Arguments, target: Target, _: Redactor) -> Change:
    change.require_seen(target)
    text = args.content
    count = text.count("\n") + (bool(text) and not text.endswith("\n"))
    summary = f"{'Replaced' if target.exists else 'Created'} {target.name} ({plural(count, 'line')})."
    data, notes = whole_text.encode(text, target)
    return Change(data, " ".join([summary, *notes]))


_FILE_CHANGER = FileChanger[Arguments](lambda args: args.path, _plan, creates=True)

TOOL = Tool(
    "write_file",
    "Create a file, with its folders, or replace all of its content. To change a part, use edit_file.",
    Arguments,
    _access,
    _FILE_CHANGER.propose,
    _FILE_CHANGER.run,
    _FILE_CHANGER.versions,
    kind="edit",
    verb="Write",
    hook_names=("Write",),
    aliases=Aliases(arguments=PATH_ALIASES | dict.fromkeys(("contents", "file_text", "text"), "content")),
)
