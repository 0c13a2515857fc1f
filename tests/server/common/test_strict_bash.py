import subprocess

import pytest

from harness_server.common.strict_bash import make_strict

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
    # One line's exemption is not the whole script's.
    "false | tee log\nls | grep -q log",
    "false\n(exit 5)\n[ $? -le 5 ]",
    "false\ntrue || exit $?",
    "# No set +e here\nfalse\ntrue",
    "echo yes | false | tee log",
    "false | tee log; [ ${PIPESTATUS[0]} = 0 ]\ntrue",
    "false && true --watch=false\ntrue",
    "false && true --continue-on-error\ntrue",
    "test -d . && false && true\ntrue",
    "{ echo 1 failed; false; } 2>&1 | grep -E 'passed|failed'",
    "false | grep -v noise | tee log",
    "! (echo E501; false) 2>&1 | grep -v noise > log\ntrue",
    "{ echo E501; false; } | grep E501 && { echo found; exit 1; }\ntrue",
    "if { echo E501; false; } | grep E501; then exit 1; fi",
    "if ! false | tee log; then exit 1; fi",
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
    "echo a.txt | grep '[.]py$' | xargs -r false",
    "seq 100000 | grep -q 1",
    "true && seq 100000 2>&1 | grep -m1 1 > log && true",
    "test -d missing && false && false\ntrue",
    "[ -d . ] && export A=1 && cd / # here\ntest $A$PWD = 1/",
    "echo clean | grep TODO && { echo found; exit 1; }\ntrue",
    "(exit 5)\n# None collected.\nif [ $? != 5 ]; then exit 1; fi",
    "false\nstatus=$?\ntest $status = 1",
    "false > log; case $? in 1) ;; *) exit 1;; esac",
    "true | true; [ ${PIPESTATUS[1]} -eq 0 ]",
    "set +e\nfalse && true\nfalse\ntrue",
    "echo a |  # filter\n  grep b |\n  cat",
    "echo a | while read -r each; do [ $each = b ] && continue; true; done",
    "a=1 b=2\nif echo a 2>&1 | grep -q a\nthen\n  true\nfi",
    "> log",
    "",
]


@pytest.mark.parametrize(
    ("script", "passes"), [*((s, False) for s in FAILING), *((s, True) for s in PASSING)]
)
def test_a_script_passes_only_if_each_of_its_commands_does(tmp_path, script, passes):
    done = subprocess.run(["bash", "-c", make_strict(script)], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0, done.stderr) == (passes, "")
