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
