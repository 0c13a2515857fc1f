"""The `skill` tool, which loads a skill or saves a new one."""

import asyncio
import os
from pathlib import Path

from harness_protocol.params import ExplainCall
from harness_protocol.values import Preview
from harness_server.common.text import clean, clip
from harness_server.permissions.access import Access, Internal, SaveSkill
from harness_server.skills import discovery, index, rendering, sources
from harness_server.skills.discovery import Catalog
from harness_server.skills.skill import FILE_NAME, TOOL_NAME
from harness_server.tools import skill_saving
from harness_server.tools.skill_saving import Draft
from harness_server.tools.threads import run_shielded
from harness_server.tools.tool import OUTPUT_BYTES, Aliases, Context, Output, Proposal, Tool, ToolError


def _is_save(args: Draft) -> bool:
    # A small model repeats the description when it only means to load.
    return bool(args.text or args.scripts)


def _access(args: Draft, ctx: Context) -> Access:
    return skill_saving.access(args, ctx) if _is_save(args) else Internal()


def _explain(call: ExplainCall, folder: Path, root: Path) -> Access:
    saved = root / sources.SHARED_FOLDER / "NAME" / FILE_NAME
    return SaveSkill((Path(os.path.realpath(saved)),)) if call.subject == "save" else Internal()


def _propose(args: Draft, ctx: Context) -> Proposal:
    if _is_save(args):
        return skill_saving.propose(args, ctx)
    return Proposal(Preview("text", f"Load the skill {args.name}"))


def _load(name: str, ctx: Context) -> Output:
    assert ctx.policy
    catalog = discovery.discover(ctx.folder, ctx.policy)
    if not (skill := discovery.find_by_name(name, catalog.skills)):
        raise ToolError(_missing(name, catalog))
    if not skill.for_model:
        raise ToolError(f"Only the user can start {skill.name}, by typing /{skill.name}. Tell them so.")
    try:
        text = rendering.render(skill, None, rendering.variables(ctx.session_id, ctx.root), ctx.redactor).text
    except ValueError as error:
        raise ToolError(f"The skill cannot be used: {error}. Tell the user.") from error
    if len(text.encode()) > OUTPUT_BYTES:
        text = text.encode()[:OUTPUT_BYTES].decode(errors="ignore")
        # The text has no front matter, so this line number errs early and nothing is skipped.
        line = max(1, text.count("\n") - 1)
        text += f"\n[It goes on. Use read_file on {clean(str(skill.real))} with offset={line}.]"
    return Output(text, skill=rendering.to_record(skill, ctx.policy))


def _missing(name: str, catalog: Catalog) -> str:
    if why := catalog.left_out_reason(name):
        return f"That skill cannot be used, so tell the user. {why}."
    offered = catalog.offered()
    choices = "\n".join(["These are on offer:", *index.format_lines(offered, OUTPUT_BYTES)])
    return f"There is no skill named {clip(name, 80)!r}. {choices if offered else 'Go on without one.'}"


async def _run(args: Draft, ctx: Context) -> Output:
    if _is_save(args):
        return await run_shielded(lambda: skill_saving.save(args, ctx))
    return await asyncio.to_thread(_load, args.name.strip().removeprefix("/"), ctx)


TOOL = Tool(
    TOOL_NAME,
    "Load a listed skill by name. To save a procedure that worked as a new skill, add description, text and "
    "any scripts (paths, copied to its scripts/).",
    Draft,
    _access,
    _propose,
    _run,
    verb="Skill:",
    hook_names=("Skill",),
    hook_arguments={"name": "skill"},
    in_bare_sessions=False,
    explain=_explain,
    aliases=Aliases(arguments={"skill": "name", "command": "name"}, defaults={"args": ("",)}),
)
