"""A user's home with a Claude Code and a Codex set-up, written from their documented formats."""

from pathlib import Path

from support import tiny_mcp

SAMPLES = Path(__file__).parents[1] / "server/importer/samples"
_FROM_SAMPLES = {
    ".claude/settings.json": "settings.json",
    ".claude.json": "claude.json",
    ".codex/config.toml": "config.toml",
    ".codex/hooks.json": "hooks.json",
    ".codex/rules/default.rules": "default.rules",
}
_TEXTS = {
    ".claude/CLAUDE.md": "Answer like a sailor. See @~/notes/knots.md and @.credentials.json",
    "notes/knots.md": "Use a bowline. @ropes.md",
    "notes/ropes.md": "Coil every rope.",
    ".claude/rules/always.md": "Log the weather.",
    ".claude/rules/python.md": "---\npaths: ['**/*.py']\n---\nSplice with spaces.",
    ".claude/skills/moor/SKILL.md": "---\ndescription: Moor the boat\n---\nTie up.",
    ".claude/commands/sail.md": "Sail to $ARGUMENTS.",
    ".claude/agents/bosun.md": "---\ndescription: Runs the deck\n---\nRun the deck.",
    ".claude/.credentials.json": '{"accessToken": "SECRET-claude-token"}',
    ".codex/AGENTS.md": "Measure in fathoms.",
    ".codex/prompts/chart.md": "---\ndescription: Draw a chart\n---\nChart the way to $1.",
    ".codex/skills/anchor/SKILL.md": "---\nname: anchor\ndescription: Drop the anchor\n---\nLet go.",
    ".codex/auth.json": '{"OPENAI_API_KEY": "SECRET-codex-token"}',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_home(user_home, project, model_url):
    """Writes the set-up, in which every secret starts with SECRET. Returns the files' texts by name."""
    files = dict(_TEXTS)
    words = {
        "PYTHON": tiny_mcp.COMMAND,
        "TINY": tiny_mcp.ARGS[-1],
        "PROJECT": project,
        "MODEL_URL": model_url,
    }
    for name, sample in _FROM_SAMPLES.items():
        files[name] = (SAMPLES / sample).read_text().replace("USER_HOME", str(user_home))
        for word, value in words.items():
            files[name] = files[name].replace(f'"{word}"', f'"{value}"')
    write(user_home, files)
    return files
