"""Validates, previews and writes a new skill with copies of its scripts. Does blocking I/O throughout."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from harness_protocol.limits import KIB
from harness_protocol.values import Preview
from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import RealPath, open_real, replace_contents
from harness_server.common.text import clean
from harness_server.permissions.access import SaveSkill
from harness_server.permissions.decide import may_show
from harness_server.permissions.paths import within
from harness_server.redaction import placeholders
from harness_server.skills import discovery, sources
from harness_server.skills.skill import FILE_NAME, MAX_DESCRIPTION, MAX_NAME
from harness_server.store.records import digest
from harness_server.store.values import LoadedSkill
from harness_server.tools.files import content, diffs, paths
from harness_server.tools.tool import Context, Output, Proposal, ToolError

MAX_SCRIPT_BYTES = 64 * KIB
# The name format from agentskills.io.
_NAME = lazy_regex(r"[a-z0-9]+(-[a-z0-9]+)*")


class Draft(Struct, frozen=True):
    """The arguments of the `skill` tool. With no text and no scripts, they name a skill to load."""

    name: str
    description: Annotated[str, Meta(max_length=MAX_DESCRIPTION)] = ""
    text: Annotated[str, Meta(max_length=20_000)] = ""
    scripts: Annotated[tuple[str, ...], Meta(max_length=10)] = ()


class _File(Struct, frozen=True):
    path: Path
    text: str


def access(draft: Draft, ctx: Context) -> SaveSkill:
    if len(draft.name) > MAX_NAME or not _NAME.fullmatch(draft.name):
        raise ToolError(f"A skill's name is up to {MAX_NAME} small letters, digits and dashes: cut-release.")
    if not draft.description.strip() or not draft.text.strip():
        raise ToolError("To save a skill, give description (when to use it) and text (its steps).")
    names = [os.path.basename(script) for script in draft.scripts]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"\w[\w.+-]{0,99}", name) for name in names):
        raise ToolError("Each of scripts must be the path of a file, with a plain name of its own.")
    # SKILL.md is written last, so that a skill is discovered only once it is complete.
    inner = [*(f"scripts/{name}" for name in names), FILE_NAME]
    return SaveSkill(tuple(RealPath(os.path.realpath(_folder(draft, ctx) / name)) for name in inner))


def propose(draft: Draft, ctx: Context) -> Proposal:
    files = _files(draft, ctx)
    return Proposal(Preview("diff", _diff(files, ctx)), _fingerprint(files))


def save(draft: Draft, ctx: Context) -> Output:
    assert ctx.policy
    files = _files(draft, ctx)
    if ctx.approved != _fingerprint(files):
        raise ToolError("Nothing was saved: a script changed after the user approved it. Call again.")
    for file in files:
        with paths.as_tool_errors("write", file.path, ctx):
            replace_contents(file.path, file.text.encode())
            if file.text.startswith("#!"):
                with open(file.path, "rb", opener=open_real) as opened:
                    mode = os.fstat(opened.fileno()).st_mode
                    os.fchmod(opened.fileno(), mode | (mode & 0o444) >> 2)
    folder = files[-1].path.parent
    return Output(
        f"Saved in {paths.show(folder, ctx)}. You can load it now, and the user can type /{draft.name}.",
        diff=_diff(files, ctx),
        skill=LoadedSkill(draft.name, None if within(folder, ctx.root) else clean(str(folder))),
    )


def _folder(draft: Draft, ctx: Context) -> Path:
    assert ctx.policy
    # A scratch folder is deleted with its session, so its skills go in the user's folder.
    in_scratch = within(ctx.root, ctx.policy.home / "scratch")
    return (ctx.policy.home / "skills" if in_scratch else ctx.root / sources.SHARED_FOLDER) / draft.name


def _files(draft: Draft, ctx: Context) -> list[_File]:
    assert ctx.policy
    if (targets := access(draft, ctx)) != ctx.access:
        raise ToolError("Nothing was saved: a link on the way to the skill's folder has changed. Call again.")
    if other := discovery.find_by_name(draft.name, discovery.discover(ctx.folder, ctx.policy).skills):
        where = paths.show(other.candidate.path, ctx)
        raise ToolError(f"{draft.name} exists already. Choose another name, or edit {where}.")
    description = msgspec.json.encode(" ".join(draft.description.split())).decode()
    main = f"---\nname: {draft.name}\ndescription: {description}\n---\n\n{draft.text.strip()}\n"
    texts = [*(_script(name, ctx) for name in draft.scripts), main]
    files = [_File(path, text) for path, text in zip(targets.paths, texts, strict=True)]
    for file in files:
        name = paths.show(file.path, ctx)
        # Refuse secrets: the preview would hide them, and the user must see all that is saved.
        if ctx.redactor.secrets_in(file.text) or placeholders.find_all(file.text):
            raise ToolError(f"{name} would hold a secret. Have it read that from a variable instead.")
        if os.path.lexists(file.path) and _read(file.path, ctx) != file.text.encode():
            raise ToolError(f"{name} exists already. Choose another name for the skill.")
    return files


def _script(name: str, ctx: Context) -> str:
    assert ctx.policy
    path = paths.resolve(name, ctx)
    if not may_show(path, replace(ctx.policy, mode="ask")):
        raise ToolError(f"{name} is not a file that you may read without approval. Put it in the project.")
    data = _read(path, ctx)
    text = data.decode(errors="replace")
    if len(data) > MAX_SCRIPT_BYTES or "\0" in text or text.encode() != data:
        raise ToolError(f"{name} must be UTF-8 text of up to {MAX_SCRIPT_BYTES // KIB} KiB, for review.")
    return text


def _read(path: Path, ctx: Context) -> bytes:
    with paths.as_tool_errors("read", path, ctx), content.open_regular(path) as file:
        return file.read(2 * MAX_SCRIPT_BYTES)


def _diff(files: list[_File], ctx: Context) -> str:
    ordered = [files[-1], *files[:-1]]
    return "".join(diffs.unified(paths.show(file.path, ctx), None, file.text) for file in ordered)


def _fingerprint(files: list[_File]) -> str:
    return digest(msgspec.json.encode([file.text for file in files]))
