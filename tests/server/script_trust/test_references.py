import os

import pytest

from harness_server.agent.unsandboxed import hook_references
from support.repos import write

FILES = {
    "guard.sh": '. "$(dirname "$0")/lib/common.sh"\ncase $1 in */node_modules/*|src/*) exit 2;; esac\n',
    "lib/common.sh": "echo ok >> hook.log\n",
    "my hooks/check": "#!/bin/sh\nnpm test\n",
    "hooks/guard.py": "import json, rules\nfrom util.paths import (\n  inside,\n)\nopen('notes.md')\n",
    "hooks/rules.py": "",
    "hooks/util/__init__.py": "",
    "hooks/util/paths.py": "from . import base\n",
    "hooks/util/base.py": "",
    "hooks/tests.py": "import subprocess\nsubprocess.run(\n    ['pytest', '-q'])\n",
    "hooks.d/a.sh": "",
    "src/app.py": "",
    "src/pkg/__init__.py": "",
    "src/pkg/server.py": "",
    "tools/server.mjs": "import { x } from './x.js'",
    "tools/x.ts": "",
    "node_modules/.bin/prettier": "",
    "prettier.config.js": "",
    ".venv/bin/ruff": "#!/bin/sh\n",
    "Makefile": "lint:\n\truff check\n",
    ".venv/bin/serve": "#!/usr/bin/python3\nfrom pkg.server import main\n",
    ".husky/pre-commit": "npm test\n",
    "hook.log": "",
    "notes.md": "",
}
PYTHON_GUARD = {
    "hooks/guard.py",
    "hooks/rules.py",
    *(f"hooks/util/{n}.py" for n in ("__init__", "paths", "base")),
}


@pytest.mark.parametrize(
    ("command", "scripts", "runs_project"),
    [
        ("sh guard.sh", {"guard.sh", "lib/common.sh"}, False),
        ('"$CLAUDE_PROJECT_DIR"/guard.sh', {"guard.sh", "lib/common.sh"}, False),
        ("${CLAUDE_PROJECT_DIR:-.}/lib/common.sh", {"lib/common.sh"}, False),
        ("bash ROOT/lib/common.sh", {"lib/common.sh"}, False),
        ("cd lib && sh common.sh", {"lib/common.sh"}, False),
        ('for each in hooks.d/*.sh; do . "$each"; done', {"hooks.d/a.sh"}, False),
        ('"$CLAUDE_PROJECT_DIR/my hooks/check"', {"my hooks/check"}, True),
        ("uv run python3 hooks/guard.py", PYTHON_GUARD, False),
        ("python hooks/tests.py", {"hooks/tests.py"}, True),
        ("python3 -m pkg.server", {"src/pkg/__init__.py", "src/pkg/server.py"}, False),
        ("node tools/server.mjs", {"tools/server.mjs", "tools/x.ts"}, False),
        ('npx prettier --write "$f"', {"node_modules/.bin/prettier", "prettier.config.js"}, False),
        ('if [[ $file == *.py ]]; then ruff format "$file"; fi', {".venv/bin/ruff"}, False),
        ("timeout 60 make lint", {"Makefile"}, True),
        ("uv run pytest -q", set(), True),
        ("uv run serve", {".venv/bin/serve", "src/pkg/__init__.py", "src/pkg/server.py"}, False),
        ("git add -A && git commit -qm wip", {".husky/pre-commit"}, True),
        ("jq -r .command | grep -E 'npm|pnpm install' >> hook.log; cat notes.md", set(), False),
    ],
)
def test_the_scripts_that_a_command_may_run(tmp_path, command, scripts, runs_project):
    write(tmp_path, FILES)
    (tmp_path / ".venv/bin/ruff").chmod(0o755)
    env = {"PATH": f"{tmp_path}/.venv/bin:{os.defpath}"}
    found = hook_references(command.replace("ROOT", str(tmp_path)), tmp_path, env)
    assert {os.path.relpath(each.path, tmp_path) for each in found.scripts} == scripts
    assert found.runs_project == runs_project


@pytest.mark.parametrize(
    "command",
    [
        "python manage.py test",
        "./manage.py check",
        "php artisan test",
        "bin/rails test",
        "python -W error -m pytest",
        "coverage run -m pytest",
        "conda run -n dev pytest",
        '"$PYTHON" -m pytest',
        "${RUNNER:-pytest} -q",
        "npm --prefix web test",
        "npm -s run lint",
        "cargo +nightly test",
        "go -C api test ./...",
        "npx playwright test",
        "hatch test",
        "bazel test //...",
    ],
)
def test_a_test_runner_is_known_behind_options_and_wrappers(tmp_path, command):
    assert hook_references(command, tmp_path, {"PATH": os.defpath}).runs_project


@pytest.mark.parametrize(
    "command",
    [
        "cargo fmt",
        "uv run ruff format test",
        "git commit -m 'run pytest'",
        "echo 'Please run pytest first' >&2",
        "echo Edit manage.py by hand",
        "grep -q manage.py",
        "notify-send 'npm test passed'",
    ],
)
def test_a_command_that_only_mentions_a_runner_does_not_run_the_project(tmp_path, command):
    assert not hook_references(command, tmp_path, {"PATH": os.defpath}).runs_project
