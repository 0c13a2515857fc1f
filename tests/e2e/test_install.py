"""Installs the package outside the checkout. The dependencies are lent, so that no index is needed."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.model_server import call

CHECKOUT = Path(__file__).parents[2]
UV = str(Path(sys.executable).with_name("uv"))


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_a_task(own_box, tmp_path, source):
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    shutil.copytree(
        CHECKOUT,
        repository,
        ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "node_modules"),
    )
    run("git", "init", "-q", cwd=repository)
    run("git", "add", "-A", cwd=repository)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "copy", cwd=repository)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # A plain path in a .pth file does not bring in the checkout's own editable install.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "lent.pth").write_text(sysconfig.get_path("purelib"))
    python = venv / "bin" / "python"
    if source == "wheel":
        run(python, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=repository)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{repository.as_uri()}"
    run(UV, "pip", "install", "--python", python, "--no-deps", "--no-index", "--no-build-isolation", package)
    shutil.rmtree(repository)
    assert run(python, "-c", "import harness_server as s; print(s.__file__)", cwd="/").startswith(str(venv))

    own_box.model.script(call("write_file", path="a.txt", content="hi"), "Done.")
    done = own_box.cli("run", "--mode", "sandbox-edit", "go", program=venv / "bin" / "harness")
    assert (done.stdout, (own_box.project / "a.txt").read_text()) == ("Done.\n", "hi")
