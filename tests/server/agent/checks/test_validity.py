"""`verified` means that the checks passed on the final files, in the right place and environment."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.box import eventually
from support.checks_and_plans import CHECK, set_check, write
from support.repos import repository

LIB_IS_GOOD = "grep -q good lib.py"
IMPORTS_ONE = "python3 -c 'import shop; assert shop.VALUE == 1'"


def check(name, command):
    return f"[[checks]]\nname = '{name}'\ncommand = {json.dumps(command)}\n"


def runs(session):
    return [(result["name"], result["passed"]) for result in session.all("check_result")]


async def verdict(session):
    """The verdict of a turn whose model is given no chance to repair."""
    if (end := await session.turn())["type"] == "turn_paused":
        await session.call("cancel")
        end = await session.stopped()
    return end["verdict"], end.get("verdict_reason")


async def after_one_edit(box, path="state.txt", content="good", **params):
    return await box.session(
        write(content, path), "done", **{"mode": "sandbox-edit", "limits": {"steps": 2}} | params
    )


async def test_a_failing_line_fails_the_check_even_if_the_last_one_passes(box):
    set_check(box, "false\ntrue")
    assert await verdict(await after_one_edit(box)) == ("failed", "the check tests did not pass")


@pytest.mark.parametrize(
    "settings",
    [
        check("tests", LIB_IS_GOOD) + check("format", "sed -i s/good/bad/ lib.py"),
        check("tests", LIB_IS_GOOD) + "[[hooks]]\nevent = 'Stop'\ncommand = 'sed -i s/good/bad/ lib.py'",
    ],
    ids=["a later check", "a Stop hook"],
)
async def test_what_breaks_a_file_that_the_model_never_touched_is_caught(box, settings):
    box.write("lib.py", "good")
    box.configure(settings)
    assert (await verdict(await after_one_edit(box)))[0] == "failed"


async def test_checks_that_write_reports_on_every_run_are_still_verified(box):
    box.write("tests.xml", "")
    box.configure(check("tests", "date +%N > tests.xml") + check("lint", "date +%N > lint.json"))
    session = await after_one_edit(box)
    assert await verdict(session) == ("verified", None)
    assert [name for name, _ in runs(session)] == ["tests", "lint", "tests"]


async def test_another_sessions_edit_during_a_check_makes_it_run_again(box):
    box.write(".gitignore", "began")
    set_check(box, f"{CHECK}\ntouch began; until grep -q bad state.txt; do sleep 0.02; done")
    session = await after_one_edit(box)
    await session.send()
    await eventually((box.project / "began").exists)
    await (await after_one_edit(box, content="bad", checks=[])).turn()
    await session.stopped()
    assert runs(session) == [("tests", True), ("tests", False)]


async def test_a_pass_without_the_variables_that_a_restart_lost_is_unchecked(own_box):
    set_check(own_box, '[ -z "$DATABASE" ] || false')
    env = own_box.env | {"DATABASE": "test", "WINDOWID": "7"}
    session = await own_box.restart(await after_one_edit(own_box, env=env))
    found, reason = await verdict(session)
    assert (found, "without DATABASE" in reason) == ("unchecked", True)
    await session.call("configure", offer_env={"DATABASE": ""})
    own_box.model.script(write("other"), "done")
    assert await verdict(session) == ("verified", None)


def installed_as_editable(project, style):
    """A virtual environment as pip leaves it, with a path file or with setuptools' import hook."""
    venv.create(project / ".venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(project / ".venv")}))
    if style == "path file":
        (site / "_shop.pth").write_text(f"{project}/src\n")
    else:
        (site / "__editable__.shop-1.pth").write_text("import __editable___shop_1_finder\n")
        finder = f"import sys\nMAPPING: dict[str, str] = {{'shop': '{project}/src/shop'}}\n"
        (site / "__editable___shop_1_finder.py").write_text(f"{finder}sys.path.append('{project}/src')\n")
    return project / ".venv/bin"


@pytest.mark.parametrize("route", ["PYTHONPATH", "path file", "import hook"])
async def test_a_worktrees_tests_import_its_own_code(box, route):
    repository(box.project, {"src/shop/__init__.py": "VALUE = 1\n", ".gitignore": ".venv\n__pycache__"})
    env = {"PYTHONPATH": f"{box.project}/src"}
    if route != "PYTHONPATH":
        env = {"PATH": f"{installed_as_editable(box.project, route)}:{box.env['PATH']}"}
    set_check(box, IMPORTS_ONE)
    session = await after_one_edit(
        box, "src/shop/__init__.py", "VALUE = 2\n", worktree=True, env=box.env | env
    )
    assert (await verdict(session))[0] == "failed"
    assert "AssertionError" in session.all("check_result")[0]["output"]
    await session.rpc.call("worktree/discard", session_id=session.id)


@pytest.mark.parametrize("cached", [False, True])
async def test_a_check_that_reaches_the_checkout_by_another_route_is_unchecked(box, cached):
    repository(box.project, {"src/shop.py": "VALUE = 1\n", ".gitignore": "__pycache__"})
    if cached:
        subprocess.run([sys.executable, "-m", "compileall", "-q", "src"], cwd=box.project, check=True)
    set_check(box, f"PYTHONPATH={box.project}/src {IMPORTS_ONE}")
    session = await after_one_edit(box, "src/shop.py", "VALUE = 2\n", worktree=True, mode="full-access")
    found, reason = await verdict(session)
    assert (found, f"{box.project}/src/shop.py" in reason) == ("unchecked", True)
    await session.rpc.call("worktree/discard", session_id=session.id)
