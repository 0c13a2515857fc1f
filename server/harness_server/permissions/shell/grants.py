"""Suggests the allow rule that an "always" answer adds for a command: its prefix, or the exact command."""

import re

from harness_server.permissions.shell import patterns, programs, read_only, wrappers
from harness_server.permissions.shell.script import Part, Words

# How many words after the program name make up its subcommand.
_SUBCOMMANDS = {
    **dict.fromkeys((
        "git", "npm", "pnpm", "yarn", "bun", "cargo", "go", "pip", "uv", "poetry", "pdm", "make", "just",
        "docker", "podman", "kubectl", "helm", "terraform", "dotnet", "mvn", "mvnw", "gradle", "gradlew",
        "bundle", "rake", "mix", "swift", "composer", "brew", "apt", "apt-get", "systemctl", "conda",
        "harness",
    ), 1),
    **dict.fromkeys((
        "npm run", "pnpm run", "yarn run", "bun run", "uv pip", "uv tool", "docker compose", "git stash",
        "git remote", "git worktree", "git submodule", "go mod", "gh", "aws", "gcloud", "az",
    ), 2),
}  # fmt: skip
# With other arguments these could run or destroy anything, so only the exact command is offered.
_NO_PREFIX = {
    "mv", "cp", "ln", "tee", "install", "kill", "curl", "wget", "scp", "nc", "tar", "export", "declare",
    "local", "typeset", "readonly", "unset", "set", "shopt", "let", "read", "printf", "test", "[", "trap",
    "cd", "pushd", "git config", "git rebase", "git bisect", "git difftool", "git grep", "go run", "uv run",
    "npm x", "bun x", "docker run", "docker exec", "docker compose run", "docker compose exec",
    "podman run", "kubectl exec", "gh api", "pkill", "killall",
}  # fmt: skip
_PYTHON_MODULES = {"pytest", "unittest", "mypy", "ruff", "black", "flake8", "pylint", "build", "venv", "pip"}
_CODE_OPTIONS = {"-c", "-e", "-E", "-p", "-r", "-m", "--eval", "--version"}


def prefix(part: Part) -> str | None:
    """Suggests a prefix rule such as `shell(pytest *)`, or None if that would allow too much."""
    form, inner = part.layers[part.equivalent_layers - 1], part.layers[-1]
    length = None if part.destructive or part.unknown_path else _prefix_length(inner)
    if length is None or form[len(form) - len(inner) :] != inner:
        return None
    kept = form[: len(form) - len(inner) + length]
    if not all(word.known for word in kept) or any(word.text in ("sudo", "doas") for word in kept):
        return None
    return f"shell({patterns.literal(kept)} *)"


def exact(part: Part) -> str | None:
    """Suggests a rule for exactly this command, or None if the same words could do something else later."""
    inner = part.layers[-1]
    if not all(word.known or wrappers.is_assignment(word) for word in part.layers[0] + inner):
        return None
    texts = [word.text for word in inner[1:]]
    # An interpreter with no file or code among its arguments runs whatever is on its stdin.
    from_input = "-" in texts or all(text.startswith("-") and text not in _CODE_OPTIONS for text in texts)
    if from_input and programs.base_name(inner[0].text) in programs.INTERPRETERS:
        return None
    return f"shell({patterns.literal(part.layers[part.equivalent_layers - 1])})"


def _prefix_length(words: Words) -> int | None:
    name, *texts = programs.base_name(words[0].text), *(word.text for word in words[1:])
    if name == "python" and texts[:1] == ["-m"] and _PYTHON_MODULES.intersection(texts[1:2]):
        return (length := _prefix_length(words[2:])) and length + 2
    if read_only.is_reader(name):
        reader = read_only.READERS.get(name)
        return 1 if reader and not reader.content else None
    if name in programs.INTERPRETERS or not re.fullmatch(r"\w[\w.+-]*", name):
        return None
    count = _SUBCOMMANDS.get(" ".join([name, *texts[:1]]), _SUBCOMMANDS.get(name, 0))
    if len(texts) < count or not all(re.fullmatch(r"\w[\w:.-]*", text) for text in texts[:count]):
        return None
    command = " ".join([name, *texts[:count]]) + " "
    risky = (f"{known} " for known in (*_NO_PREFIX, *programs.DESTRUCTIVE, *wrappers.WRAPPERS))
    overlaps_risky = any(known.startswith(command) or command.startswith(known) for known in risky)
    return None if overlaps_risky else count + 1
