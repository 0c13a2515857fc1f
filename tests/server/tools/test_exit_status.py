import subprocess

from msgspec.structs import replace

from harness_server.tools import exit_status
from harness_server.tools.builtin import shell

ANSWERS = [
    "grep x a", "grep -c x a", "cat a | grep x", "cd . && LC_ALL=C grep -q x a && echo found",
    "echo a | xargs grep x", "git --no-pager grep --no-index zzz", "diff a b", "cmp a empty", "test -f c",
    "[ -f c ]", "[[ -f c ]]", "which no-such-program", "command -v no-such-program", "grep x a || grep y a",
    "grep x a 2>/dev/null", "false; grep x a",
]  # fmt: skip
FAILURES = [
    "grep x missing", "grep x < missing", "cat missing | grep x", "cd missing && grep x a",
    "false && cat a | grep x", "grep x a; false", "grep x a || false", "grep 1 a && false", "diff a missing",
    "set -e; false; grep x a", "set -o pipefail; false | grep -c x", "exit 1; grep x a", "! grep 1 a",
    "echo missing | xargs grep x", "echo a | xargs false", "grep() { false; }; grep x a",
    "{ echo Traceback >&2; } | grep x", "git diff --no-index a missing", "cat missing",
    "if true; then exit 1; fi; grep x a", "echo ${unset?}; grep x a", "false && grep x a",
]  # fmt: skip


def test_only_an_answer_is_no_failure(tmp_path):
    for name, text in (("a", "1\n"), ("b", "2\n"), ("empty", "")):
        (tmp_path / name).write_text(text)

    def is_answer(command):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-c", command], cwd=tmp_path, text=True, **pipes)
        assert done.returncode, command
        return exit_status.answer(command, done.returncode, done.stdout)

    assert list(filter(is_answer, ANSWERS + FAILURES)) == ANSWERS


async def test_the_model_gets_the_answer_but_a_check_fails(caller):
    assert await caller.text("shell", command="echo a | grep b") == "[Exit code 1: no match.]"
    checking = replace(caller.context(), status_is_verdict=True)
    assert (await shell.run(shell.Arguments("echo a | grep b"), checking)).failed
