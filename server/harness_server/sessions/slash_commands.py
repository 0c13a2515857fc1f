"""Expands slash commands into prompts. The daemon does it, so that every client has the same commands."""

import asyncio
import difflib
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from importlib import resources
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_protocol.values import SKILL_PREFIX, SLASH_COMMAND, ReviewRequest, SlashCommand
from harness_server.agent.gate import CallConfig
from harness_server.agent.review import request as review_request
from harness_server.common.text import clip
from harness_server.instructions.place import real_path
from harness_server.permissions.decide import may_show
from harness_server.permissions.paths import within
from harness_server.permissions.policy import Policy
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.skills import discovery, rendering
from harness_server.skills.discovery import Catalog
from harness_server.skills.skill import Skill
from harness_server.store.values import LoadedSkill

# The longest description that a menu of commands shows.
MAX_SUMMARY = 200
MAX_MENTIONED = 20
BUILT_IN = (
    SlashCommand("init", "Have the agent write AGENTS.md and propose checks", "anything that it should know"),
    SlashCommand("plan", "Explore without changing anything, then propose a plan", "the task"),
    SlashCommand("review", "Review uncommitted work, a commit or a branch", review_request.HINT),
)


class Expansion(Struct, frozen=True):
    prompt: str | None = None
    careful: bool = False
    planning: bool = False
    # Files that the command mentions, to attach to the message.
    files: tuple[str, ...] = ()
    skill: LoadedSkill | None = None
    review: ReviewRequest | None = None

    def check_read(self, folder: Path, read: Collection[str]) -> None:
        """Raises if a mentioned file is not among the real paths `read`: a link has replaced it."""
        if moved := next((name for name in self.files if str(folder / name) not in read), None):
            raise InvalidParams(
                f"{moved} moved as it was attached, so nothing was sent. Try again.", kind="bad_file"
            )


async def available(config: SessionConfig) -> list[SlashCommand]:
    """Lists the commands for a menu. A skill with a built-in command's name gets the prefix."""
    skills: list[Skill] = []
    # While the settings are broken, the rules on which files may be read are unknown.
    with suppress(InvalidParams):
        skills = _user_invocable(await _catalog(config, await config.call_config()))
    taken = {command.name for command in BUILT_IN}
    names = (SKILL_PREFIX + each.name if each.name in taken else each.name for each in skills)
    own = (
        SlashCommand(name, clip(each.description, MAX_SUMMARY), each.hint)
        for name, each in zip(names, skills, strict=True)
    )
    return [*BUILT_IN, *own]


async def expand(text: str, config: SessionConfig) -> Expansion:
    """Expands a slash command. Other text, even if it starts with a path, gives an empty `Expansion`."""
    if not (call := SLASH_COMMAND.fullmatch(text)):
        return Expansion()
    name, rest = call[1], call[2] or ""
    if name == "init":
        return await asyncio.to_thread(lambda: Expansion(_prompt(name, rest), careful=_is_set_up(config)))
    if name == "plan":
        if not rest.strip():
            raise InvalidParams("Say what to plan, as in: /plan move the settings to TOML")
        return Expansion(await asyncio.to_thread(_prompt, name, rest), planning=True)
    if name == "review":
        review = await asyncio.to_thread(review_request.parse, rest, config.root)
        return Expansion(
            f"Have a reviewer review {review.title}. {review.instructions}".strip(), review=review
        )
    call_config = await config.call_config()
    catalog = await _catalog(config, call_config)
    if not discovery.find_by_name(name, catalog.skills):
        name = name.removeprefix(SKILL_PREFIX)
    if skill := discovery.find_by_name(name, _user_invocable(catalog)):
        return await asyncio.to_thread(_expand_skill, skill, rest.strip(), config.folder, call_config)
    raise _unknown_command_error(name[:80], catalog)


async def _catalog(config: SessionConfig, call_config: CallConfig) -> Catalog:
    if config.bare:
        return Catalog()
    return await asyncio.to_thread(discovery.discover, config.folder, call_config.policy)


def _user_invocable(catalog: Catalog) -> list[Skill]:
    return [each for each in catalog.skills if each.for_user]


def _unknown_command_error(name: str, catalog: Catalog) -> InvalidParams:
    if discovery.find_by_name(name, catalog.skills):
        return InvalidParams(f"The skill {name} is only for the model. Ask it to use that.", kind="bad_skill")
    if why := catalog.left_out_reason(name):
        return InvalidParams(f"/{name} cannot be used. {why}.", kind="bad_skill")
    names = [*(each.name for each in BUILT_IN), *(each.name for each in _user_invocable(catalog))]
    near = difflib.get_close_matches(name, names, 1)
    advice = f"Did you mean /{near[0]}?" if near else "To send it as text, put a word before it."
    return InvalidParams(f"There is no /{name}. {advice}", kind="unknown_command")


def _expand_skill(skill: Skill, arguments: str, folder: Path, call_config: CallConfig) -> Expansion:
    """Renders a skill or command file, and finds the files that it mentions. Does blocking I/O."""
    policy = call_config.policy
    try:
        variables = rendering.variables(call_config.session_id, policy.root)
        rendered = rendering.render(skill, arguments, variables, call_config.redactor)
    except ValueError as error:
        raise InvalidParams(f"/{skill.name} cannot be used: {error}.", kind="bad_skill") from error
    loaded = rendering.to_record(skill, policy)
    # The skill names these files, not the user, so no mode attaches one that would need approval.
    strict = replace(policy, mode="ask", skills=(Path(loaded.folder),) if loaded.folder else ())
    bases = [base for base in (skill.folder, folder, policy.root) if base]
    files = filter(None, (_resolve_mention(name, bases, strict) for name in dict.fromkeys(rendered.mentions)))
    names = (str(path.relative_to(folder) if within(path, folder) else path) for path in files)
    return Expansion(rendered.text, files=tuple(islice(names, MAX_MENTIONED)), skill=loaded)


def _resolve_mention(name: str, bases: Sequence[Path], policy: Policy) -> Path | None:
    for path in (real_path(base / name) for base in bases):
        if os.path.isfile(path):
            reachable = not policy.confined or within(path, policy.root)
            return path if reachable and may_show(path, policy) else None
    return None


def _prompt(name: str, rest: str) -> str:
    return f"{resources.files(__package__).joinpath(f'{name}.txt').read_text('utf-8')}\n{rest}".strip()


def _is_set_up(config: SessionConfig) -> bool:
    names = ("AGENTS.md", "CLAUDE.md", ".harness/config.toml")
    return any(os.path.lexists(folder / name) for folder in (config.root, config.folder) for name in names)
