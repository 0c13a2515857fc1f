import subprocess

import pytest

from harness_server.governor.strict_bash import strict

FAILING = [
    "false\ntrue",
    "false; true",
    "false | tee log",
    "false 2>&1 | grep -v noise || false\ntrue",
    "false && true\ntrue",
    "false && echo ok > log  # as CI does\ntrue",
    "test -f a && test -f b\ntrue",
    "! echo TODO | grep -q TODO\ntrue",
    "! { echo E501; false; } | grep E501",
    "for each in false true; do $each; done",
    "for each in false true; do $each && echo é; done",
    "(cd . && false)\ntrue",
    "if true; then false; true; fi",
    "cat <<END\ntext && more\nEND\nfalse\ntrue",
]
PASSING = [
    "true\ntrue",
    "false || true\ntrue",
    "[ -f .env ] && . ./.env\ntrue",
    "command -v missing-tool >/dev/null && missing-tool\ntrue",
    "echo clean | grep -q TODO && exit 1\ntrue",
    "! echo clean | grep -q TODO\ntrue",
    "if false && true; then false; fi",
    "while ! true; do false; done",
    "(exit 5); [ $? -le 5 ]",
    "yes | head -1",
    "{ echo 3 passed; false; } | grep -q passed",
    "true && sleep 0 &\nwait",
    "true && cat <<END\ntext\nEND\ntrue",
    "#!/bin/bash\n# A comment!\ntrue",
]


@pytest.mark.parametrize(
    ("script", "passes"), [*((s, False) for s in FAILING), *((s, True) for s in PASSING)]
)
def test_a_script_passes_only_if_each_of_its_commands_does(tmp_path, script, passes):
    done = subprocess.run(["bash", "-c", strict(script)], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0, done.stderr) == (passes, "")
