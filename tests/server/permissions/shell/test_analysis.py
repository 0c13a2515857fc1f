from pathlib import Path

import pytest

from harness_server.permissions.shell.analysis import analyse

MODES = ("read-only", "ask", "sandbox-edit", "full-access")


def table():
    expected = None
    for line in Path(__file__).with_name("commands.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("== "):
            expected = line.split()[1:]
        elif line and not line.startswith("#"):
            yield pytest.param(line.replace("⏎", "\n"), expected, id=line)


@pytest.mark.parametrize(("command", "expected"), list(table()))
def test_each_mode_decides_and_its_grants_suffice(project, command, expected):
    verdicts = [project.judge(command, mode) for mode in MODES]
    found = [verdict.action + "*" * verdict.read_only for verdict in verdicts]
    assert found == expected, [verdict.reason for verdict in verdicts]
    # With no sandbox, what would need one is denied or asks.
    if expected[0].endswith("*"):
        alone = [project.judge(command, mode, no_sandbox="none").action for mode in MODES[:3]]
        assert alone == ["deny", "ask", "ask"]
    for mode, verdict in zip(MODES, verdicts, strict=True):
        if verdict.grants:
            assert project.judge(command, mode, allow=verdict.grants).action == "allow", verdict.grants


def test_processes_are_listed_unasked_only_in_a_sandbox(project):
    assert project.judge("ps axe", no_sandbox="none").action == "ask"


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("cd src && cat a.py > ../new/out.txt", ". src new/out.txt src/a.py"),
        ("wc -l src/*.py", ". src/a.py src/b.py"),
        ("cat innocent.txt 2>/dev/null", ". .env"),
        ("pytest --rootdir=docs -k slow tests/test_new.py", ". tests/test_new.py docs"),
        ("echo src; cat $file", "."),
        ("cat <<END\nsrc/a.py\nEND", "."),
    ],
)
def test_a_script_lists_its_real_paths(project, command, paths):
    script = analyse(command, project.root, project.home)
    assert script.paths == tuple(project.root / name for name in paths.split())


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("ls " * 100_000, id="long"),
        pytest.param("a|" * 20_000, id="pipes"),
        pytest.param("ls;" * 5_000, id="parts"),
        pytest.param("echo " + "$(echo " * 500 + ")" * 500, id="substitutions"),
        pytest.param("( " * 3_000 + "ls" + " )" * 3_000, id="subshells"),
        pytest.param("echo " + "${a:-" * 3_000 + "}" * 3_000, id="expansions"),
        pytest.param("env " * 3_000 + "ls", id="wrappers"),
        pytest.param("eval " * 3_000 + "ls", id="evals"),
        pytest.param("echo " + "{a,b}" * 40, id="braces"),
        pytest.param("cat " + "*/../" * 12 + "*", id="globs"),
        pytest.param("".join(f"cd d{n}; " for n in range(40)), id="folders"),
    ],
)
def test_a_command_too_large_to_analyse_asks(project, command):
    assert "cannot be analysed" in project.judge(command, "sandbox-edit").reason


def test_a_large_here_document_is_still_analysed(project):
    command = "cat > a.md <<'END'\n" + "a line with $(words) and `marks` in it\n" * 3_000 + "END"
    assert project.judge(command, "sandbox-edit").action == "allow"
