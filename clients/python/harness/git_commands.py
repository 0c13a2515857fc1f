"""What the terminal and the ACP bridge share to commit and push. Not part of the Python API."""

from harness.formatting import escape_invisible, plural
from harness.session import Session
from harness_protocol.errors import InvalidParams
from harness_protocol.shipping import CommitPreview, PushPreview, UnsandboxedCode

# A skill or command file with one of these names is run in place of the client's own command.
YIELDING = ("commit", "push")
NOT_COMMITTED = "Nothing was committed."
NOT_PUSHED = "Nothing was pushed."
ALLOW_UNSANDBOXED = "Let git run that outside the sandbox?"
_MAX_OTHERS_NAMED = 20


async def has_own_command(session: Session, name: str) -> bool:
    return any(each.name == name for each in await session.commands())


def branch_and_message(rest: str) -> tuple[str, str]:
    """Splits what follows `/worktree branch`."""
    if not (words := rest.split(None, 1)):
        raise InvalidParams("Name the new branch: /worktree branch NAME [MESSAGE]")
    return words[0], "".join(words[1:])


def commit_lines(preview: CommitPreview) -> list[str]:
    """Lists the chosen files and then the rest, with what the user should know of them."""
    others = [each for each in preview.files if not each.chosen]
    lines = []
    for heading, files in (
        ("To commit:", [each for each in preview.files if each.chosen]),
        ("Left out:", others[:_MAX_OTHERS_NAMED]),
    ):
        lines += [heading] if files else []
        lines += (
            f"  {each.status:9}{each.path}" + (f" ({each.note})" if each.note else "") for each in files
        )
    if len(others) > _MAX_OTHERS_NAMED:
        lines.append(f"  and {len(others) - _MAX_OTHERS_NAMED:,} more")
    lines += (f"Not in the diff, but in the commit: {name}: {why}" for name, why in preview.left_out.items())
    return [_one_line(each) for each in (*lines, *preview.warnings)] or ["Nothing is uncommitted."]


def with_earlier_work(preview: CommitPreview) -> list[str]:
    """Returns the session's files that are left out, since they also hold work from before it."""
    return [each.path for each in preview.files if each.has_earlier_work and not each.chosen]


def earlier_work_question(paths: list[str]) -> str:
    names = ", ".join(paths[:_MAX_OTHERS_NAMED]) + (" and more" if len(paths) > _MAX_OTHERS_NAMED else "")
    return _one_line(f"Uncommitted work from before this session is in {names}. Commit that work too?")


def commit_question(preview: CommitPreview, branch: str | None) -> str:
    where = f"the new branch {branch}" if branch else preview.branch or "a detached HEAD"
    return _one_line(f"Commit {plural(len(preview.chosen), 'file')} to {where}?")


def has_news(preview: PushPreview) -> bool:
    return bool(preview.total or preview.is_new)


def push_lines(preview: PushPreview) -> list[str]:
    more = preview.total - len(preview.commits)
    lines = [
        f"Remote:  {preview.remote} ({preview.url})",
        f"Branch:  {preview.branch}" + (" (new there)" if preview.is_new else ""),
        *(f"  {each}" for each in preview.commits),
        *([f"  and {more:,} earlier"] if more else []),
        *([] if has_news(preview) else ["There is nothing to push."]),
    ]
    return [_one_line(each) for each in lines]


def push_question(preview: PushPreview) -> str:
    return _one_line(f"Push {plural(preview.total, 'commit')} to {preview.branch} at {preview.remote}?")


def unsandboxed_line(code: UnsandboxedCode) -> str:
    return _one_line(code.reason)


def _one_line(text: str) -> str:
    return escape_invisible(text).replace("\n", "\\n")
