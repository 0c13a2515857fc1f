"""The `write_file` tool, which creates a file or replaces its content."""

from msgspec import Struct

from harness_server.common.text import plural
from harness_server.permissions.access import Edit
from harness_server.redaction import Redactor
from harness_server.tools.files import change, paths, slips, whole_text
from harness_server.tools.files.change import Change, FileChanger, Target
from harness_server.tools.tool import PATH_ALIASES, Aliases, Context, Tool, ToolError


class Arguments(Struct, frozen=True):
    path: str
    content: str


def _access(args: Arguments, ctx: Context) -> Edit:
    if not args.path or args.path.endswith("/"):
        raise ToolError("path must end in a file's name. The folders that lead to it are made for you.")
    path = paths.resolve(args.path, ctx, creates=True)
    if ctx.tiny_model:
        slips.check_path(path, ctx)
    return Edit(path)


def _plan(args: Arguments, target: Target, _: Redactor) -> Change:
    change.require_seen(target)
    text = args.content
    count = text.count("\n") + (bool(text) and not text.endswith("\n"))
    summary = f"{'Replaced' if target.exists else 'Created'} {target.name} ({plural(count, 'line')})."
    data, notes = whole_text.encode(text, target)
    return Change(data, " ".join([summary, *notes]))


def _plan_without_slips(args: Arguments, target: Target, redactor: Redactor) -> Change:
    # The model cannot see a file's last newline, and so leaves it out.
    if (change.text_of(target) or "").endswith("\n") and not args.content.endswith("\n"):
        args = Arguments(args.path, f"{args.content}\n")
    planned = _plan(args, target, redactor)
    slips.check_content(target, planned.data, redactor)
    return planned


def _changer(ctx: Context) -> FileChanger[Arguments]:
    return FileChanger(lambda args: args.path, _plan_without_slips if ctx.tiny_model else _plan, creates=True)


TOOL = Tool(
    "write_file",
    "Create a file, with its folders, or replace all of its content. To change a part, use edit_file.",
    Arguments,
    _access,
    lambda args, ctx: _changer(ctx).propose(args, ctx),
    lambda args, ctx: _changer(ctx).run(args, ctx),
    lambda args, ctx: _changer(ctx).versions(args, ctx),
    kind="edit",
    verb="Write",
    hook_names=("Write",),
    aliases=Aliases(arguments=PATH_ALIASES | dict.fromkeys(("contents", "file_text", "text"), "content")),
)
