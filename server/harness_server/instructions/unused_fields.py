"""Explains the front matter fields of skills and roles that have no effect here."""

from collections.abc import Collection, Mapping

from harness_server.common.spelling import normalize
from harness_server.common.text import clip

_MAX_NAMED = 10
# These describe a file to people, and change nothing in any agent's work.
_DESCRIPTIVE = ("license", "compatibility", "metadata", "version", "author", "tags", "color")
_REASONS = {
    "allowedtools": "grants nothing. Put what should run without approval in `permissions.allow`",
    "model": "is not used: the session's model does the work",
    "effort": "is not used: the session's effort applies",
    "hooks": "do not run. Move them to [[hooks]] in config.toml",
    "shell": "is not used: the model runs each command with the shell tool",
    "background": "is not used: a turn waits for its subagents",
    "context": "is not enforced: the model is asked to delegate the skill",
    "agent": "is not enforced: the model is asked to use that role",
    "skills": "are not loaded ahead. The subagent can load them itself",
    "mcpservers": "are not started. The subagent has the session's servers",
    "memory": "is not used: a role has no notes of its own",
}


def explain(fields: Mapping[str, object], used: Collection[str]) -> tuple[str, ...]:
    """Returns a sentence for each field that has a value but is not among those `used`."""
    known = set(map(normalize, (*used, *_DESCRIPTIVE)))
    unused = [name for name, value in fields.items() if value and normalize(name) not in known]
    reasons = (_REASONS.get(normalize(name), "is not a field that Harness reads") for name in unused)
    return tuple(f"`{clip(name, 80)}` {why}" for name, why in zip(unused[:_MAX_NAMED], reasons, strict=False))
