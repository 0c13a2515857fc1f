"""Slash commands that stand for a prompt. They live here so that every client has the same ones."""

import difflib
import os
from dataclasses import dataclass
from importlib.resources import files

from harness_protocol.errors import InvalidParams
from harness_protocol.values import SLASH_COMMAND, SlashCommand
from harness_server.sessions.surroundings import Surroundings

BUILT_IN = (
    SlashCommand("init", "Have the agent write AGENTS.md and propose checks", "anything that it should know"),
    SlashCommand("plan", "Explore without changing anything, then propose a plan", "the task"),
)


@dataclass(frozen=True)
class Expansion:
    prompt: str | None = None
    careful: bool = False
    planning: bool = False


def expand(text: str, surroundings: Surroundings) -> Expansion:
    """A text that is no command, such as one that starts with a path, stands for itself. Blocks."""
    if not (call := SLASH_COMMAND.fullmatch(text)):
        return Expansion()
    name, rest = call[1], call[2] or ""
    if name == "init":
        return Expansion(_prompt(name, rest), careful=_is_set_up(surroundings))
    if name == "plan":
        if not rest.strip():
            raise InvalidParams("Say what to plan, as in: /plan move the settings to TOML")
        return Expansion(_prompt(name, rest), planning=True)
    near = difflib.get_close_matches(name, [command.name for command in BUILT_IN], 1)
    advice = f"Did you mean /{near[0]}?" if near else "To send it as text, put a word before it."
    raise InvalidParams(f"There is no /{name[:80]}. {advice}", kind="unknown_command")


def _prompt(name: str, rest: str) -> str:
    return f"{files(__package__).joinpath(f'{name}.txt').read_text('utf-8')}\n{rest}".strip()


def _is_set_up(surroundings: Surroundings) -> bool:
    return any(
        os.path.lexists(os.path.join(folder, name))
        for folder in (surroundings.root, surroundings.folder)
        for name in ("AGENTS.md", "CLAUDE.md", ".harness/config.toml")
    )
