"""Renders a skill's text for the model, filling in its placeholders. Nothing in it is run."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from harness_protocol.limits import MIB
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, escape_tags
from harness_server.permissions.paths import within
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.redaction import Redactor
from harness_server.skills import positions, skill
from harness_server.skills.skill import Skill
from harness_server.store.values import LoadedSkill

_MAX_GROWTH = 4 * MIB
_MAX_WORDS = 100
_PLACEHOLDER = lazy_regex(
    rf"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d\d?)\]|{positions.NUMBER}"
    r"|\{(?P<variable>CLAUDE_\w+)\}|(?P<name>[^\W\d]\w*))"
)
_HINTED = lazy_regex(r"\[[^\]]*\]|<[^>]*>|[^\s|]+")
_WORD = lazy_regex(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_INLINE_COMMAND = lazy_regex(r"(?<![^\s(])!`[^`\n]+`|^[ \t]*```!", re.MULTILINE)
_MENTION = lazy_regex(r"(?<![^\s(])@([^\s`\"')]+)")
# Claude Code's own read-only subagents.
_ROLES = {"Explore": "explorer", "Plan": "explorer"}
_RUN_THEM = (
    "Where the text has !`command`, or a block that opens with ```!, it needs that command's output. "
    "None has been run: run them first, with the shell tool."
)


class Rendered(Struct, frozen=True):
    text: str
    # The words after each `@` in the file, which may or may not be paths.
    mentions: Sequence[str]


def render(entry: Skill, arguments: str | None, variables: Mapping[str, str], redactor: Redactor) -> Rendered:
    """Fills in a skill's text. `arguments` is None if the model loads it. Blocking. Raises `ValueError`."""
    document, folder = skill.document(entry.real), entry.folder
    body = escape_tags(redactor.redact(document.body or entry.description))
    declared = document.fields.get("arguments", "")
    names = declared if isinstance(declared, list) else document.text("arguments").replace(",", " ").split()
    filler = _Filler(
        body,
        arguments,
        names,
        positions.find_literals(body, max(len(names), len(_HINTED.findall(entry.hint or "")))),
        {**variables, "CLAUDE_SKILL_DIR": str(folder or entry.real.parent)},
    )
    parts = [f"This is the skill {entry.name}. Paths to its own files start at {folder}"] if folder else []
    parts.append(filler.fill(0, len(body)))
    if filler.kept:
        parts.append(f"Left as written, being code or a price and not an argument: {', '.join(filler.kept)}")
    if arguments and (filler.kept or filler.unused):
        parts.append(f"ARGUMENTS: {arguments}")
    if arguments is None and "$ARGUMENTS" in body:
        parts.append("Take $ARGUMENTS from what the user asked for.")
    if _INLINE_COMMAND.search(body):
        parts.append(_RUN_THEM)
    if document.text("context") == "fork":
        agent = document.text("agent")
        role = f", to the role {_ROLES.get(agent, agent)}" if agent not in ("", "general-purpose") else ""
        parts.append(f"This is written for a subagent. If you can, delegate it whole{role}.")
    if entry.denied:
        parts.append(f"For the rest of this turn, these are denied: {', '.join(entry.denied)}.")
    mentions = [filler.fill(*name.span(1)).rstrip(".,;:!?") for name in _MENTION.finditer(body)]
    return Rendered(clean("\n\n".join(parts)), mentions)


def to_record(entry: Skill, policy: Policy) -> LoadedSkill:
    """Builds the session's record of a loaded skill, with the folder that it makes readable. Blocking I/O."""
    folder = entry.folder
    # A stray SKILL.md must not open the user's whole home to reading.
    too_wide = folder and any(within(each, folder) for each in (policy.user_home, policy.home))
    readable = folder and entry.candidate.scope == "user" and not too_wide
    return LoadedSkill(entry.name, clean(str(folder)) if readable else None, entry.denied)


def deny_rules(loaded: LoadedSkill) -> list[Rule]:
    """Returns the rules by which the gate enforces a loaded skill's `disallowed-tools`."""
    source = f"the skill {loaded.name}, which holds until this turn ends,"
    # An outside agent's tools do not pass the gate.
    return [Rule("deny", text, source, model_only=True) for text in (*loaded.denied, "delegate.*")]


def variables(session_id: str, root: Path) -> dict[str, str]:
    return {"CLAUDE_SESSION_ID": session_id, "CLAUDE_PROJECT_DIR": str(root)}


class _Filler:
    """Substitutes a skill's placeholders in one pass, so that an argument's text is never substituted."""

    def __init__(
        self,
        body: str,
        arguments: str | None,
        names: Sequence[object],
        literal: Mapping[int, positions.LiteralKind],
        variables: Mapping[str, str],
    ) -> None:
        self._body, self._arguments, self._names = body, arguments, names
        self._literal, self._variables = literal, variables
        # Claude Code once counted from 1, and now counts from 0. A file that counts from 0 uses the first.
        filled = (m for m in _PLACEHOLDER.finditer(body) if not m["escape"] and m.start() not in literal)
        self._first = 0 if any(match["index"] or match["number"] == "0" for match in filled) else 1
        # Each `$N` that was left as it is although there is such an argument, in order.
        self.kept: dict[str, None] = {}
        words = islice(_WORD.finditer(arguments or ""), _MAX_WORDS + 1)
        self._words = [word[word.lastindex or 0] for word in words]
        self.unused = set(range(len(self._words)))
        self._room = _MAX_GROWTH + len(arguments or "")

    def fill(self, start: int, end: int) -> str:
        """Returns a slice of the skill's body with its placeholders filled in."""
        return _PLACEHOLDER.sub(lambda match: self._replacement(match, start), self._body[start:end])

    def _replacement(self, match: re.Match[str], offset: int) -> str:
        kind = self._literal.get(offset + match.end("escape"))
        if kind == "shell":
            return match[0]
        if match["escape"]:
            is_placeholder = match["index"] or match["number"] or match["name"] in ("ARGUMENTS", *self._names)
            return match[0][1:] if is_placeholder and self._arguments is not None else match[0]
        if kind:
            if 0 <= int(match["number"]) - self._first < len(self._words):
                self.kept[match[0]] = None
            return match[0]
        value = self._value(match)
        self._room -= len(value or "")
        if self._room < 0:
            raise ValueError("it repeats its arguments, and these are too long for that. Put them in a file")
        return match[0] if value is None else value

    def _value(self, match: re.Match[str]) -> str | None:
        if match["variable"]:
            return self._variables.get(match["variable"])
        if match["name"] == "ARGUMENTS":
            self.unused.clear()
            return self._arguments
        if match["name"]:
            index = self._names.index(match["name"]) if match["name"] in self._names else -1
        else:
            index = int(match["index"]) if match["index"] else int(match["number"]) - self._first
        if not 0 <= index < len(self._words):
            return None
        self.unused.discard(index)
        return self._words[index]
