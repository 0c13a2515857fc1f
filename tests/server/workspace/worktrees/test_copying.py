import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from harness_protocol.home import Home
from harness_server.workspace.worktrees import Worktrees, copying, search_paths
from support.repos import accept, contents, git, repository, update, write

IGNORED = ".env\n*.secret\nnode_modules\n.venv\nconfig/\n__pycache__\n"


@pytest.fixture
def trees(tmp_path):
    home = Home(tmp_path / "my home")
    home.make_state()
    return Worktrees(home)


@pytest.fixture
def project(tmp_path):
    files = {"src/shop.py": "TAX = 19\n", "packages/lib/index.js": "19", ".gitignore": IGNORED}
    repository(tmp_path / "project", files | {".env.test": "tracked\n"})
    write(tmp_path / "project", {"node_modules/dep/index.js": "dep", ".env": "KEY=hush\n"})
    return tmp_path / "project"


def made(trees, project, also=(), **options):
    (tree := trees.new(project)).make(also, **options)
    return tree


def sh(folder, command):
    return subprocess.run(
        ["bash", "-ec", command], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def test_links_lead_to_the_worktree_and_no_write_reaches_the_checkout(trees, project, tmp_path):
    write(
        project,
        {
            "packages/lib/node_modules/inner/a": "a",
            "node_modules/.vite/stale": "",
            "config/deep/real.env": "A=1",
        },
    )
    write(project, {"node_modules/.bin/shim": f'NODE_PATH="{project}/node_modules:{project}-other/x"'})
    write(tmp_path, {"sibling/index.js": "sibling"})
    (tmp_path / "global").symlink_to(project / "packages/lib")
    links = {"relative": "../packages/lib", "full": project / "packages/lib", "linked": tmp_path / "global"}
    for name, target in (links | {"sibling": "../../sibling"}).items():
        (project / "node_modules" / name).symlink_to(target)
    (project / "src/.env").symlink_to(project / "config/deep/real.env")
    write(project, {"config/deep/env/pyvenv.cfg": "", "key.secret": "hush"})
    (project / ".venv").symlink_to("config/deep/env")
    (project / "packages/.env").symlink_to("../key.secret")
    before, tree = contents(project), made(trees, project)
    modules = tree.path / "node_modules"
    assert {(modules / name).resolve() for name in links} == {tree.path / "packages/lib"}
    assert (modules / "sibling/index.js").read_text() == "sibling"
    assert (modules / ".bin/shim").read_text() == f'NODE_PATH="{modules}:{project}-other/x"'
    assert not (modules / ".vite").exists()
    assert [(tree.path / name).exists() for name in (".venv/pyvenv.cfg", "key.secret")] == [True, False]
    assert (tree.path / "src/.env").read_text() == "A=1"
    sh(
        tree.path,
        "echo x | tee -a .env src/.env node_modules/{dep,full}/index.js packages/lib/node_modules/inner/a",
    )
    assert contents(project) == before


@pytest.mark.parametrize("through_a_link", [False, True])
def test_a_virtual_environment_runs_the_worktrees_code(trees, project, tmp_path, through_a_link):
    (tmp_path / "alias").symlink_to(project)
    named = tmp_path / "alias" if through_a_link else project
    venv.create(named / ".venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(project / ".venv")}))
    write(site, {"shop.pth": f"{named}/src\n"})
    write(
        project,
        {".venv/bin/tax": f"#!{named}/.venv/bin/python\nimport shop, sys; print(shop.TAX, sys.prefix)"},
    )
    (project / ".venv/bin/tax").chmod(0o755)
    # A subagent's worktree is made from its parent's.
    for tree in (first := made(trees, project), made(trees, first.path)):
        write(tree.path, {"src/shop.py": f"TAX = {tree.path.name!r}\n"})
        assert sh(tree.path, ". .venv/bin/activate; tax") == f"{tree.path.name} {tree.path}/.venv\n"


def test_env_files_and_dependencies_never_cross_in_either_direction(trees, project):
    write(project, {".env.local": "not ignored", "config/dev.env": f"DB=sqlite:///{project}/dev.db\n"})
    write(project, {"node_modules/dep/AGENTS.md": "imported"})
    tree = made(trees, project, [project / "node_modules/dep/AGENTS.md", project / ".env"])
    assert (tree.path / "config/dev.env").read_text() == f"DB=sqlite:///{tree.path}/dev.db\n"
    own = [".env", ".env.local", "config/dev.env", "node_modules/dep/index.js", "node_modules/dep/AGENTS.md"]
    write(tree.path, dict.fromkeys([*own, ".env.test", ".gitignore"], "the worktree's"))
    tree.include(tree.path / name for name in own)
    git(tree.path, "add", "-A")
    write(project, dict.fromkeys(own, "the project's"))
    assert [each.name for each in accept(tree).differences] == [".env.test", ".gitignore"]
    assert not update(tree).differences
    tree.restore(tree.discard())
    assert not tree.pending().differences
    assert {(project / name).read_text() for name in own} == {"the project's"}
    assert {(tree.path / name).read_text() for name in own} == {"the worktree's"}


def test_an_edit_to_a_dependency_that_was_installed_in_the_worktree_stays_there(trees, project):
    tree, names = made(trees, project), ["src/node_modules/new/index.js", "config/notes"]
    write(tree.path, dict.fromkeys(names, "edited"))
    tree.include(tree.path / name for name in names)
    assert [each.name for each in tree.pending().differences] == ["config/notes"]


def test_what_would_fill_the_disk_is_left_out_whole(trees, project, monkeypatch):
    monkeypatch.setattr(copying, "RESERVE_BYTES", shutil.disk_usage(project).total)
    tree = made(trees, project)
    assert tree.left_out() == {"node_modules": "the disk is nearly full"}
    assert ((tree.path / "node_modules").exists(), (tree.path / ".env").exists()) == (False, True)
    assert not tree.pending().differences


def test_variables_never_lead_to_the_checkouts_environment_even_if_it_is_not_copied(trees, project):
    venv.create(project / ".venv", symlinks=True)
    tree = made(trees, project, dependencies=False)
    assert not (tree.path / ".venv").exists()
    env = {"VIRTUAL_ENV": f"{project}/.venv", "UV_PYTHON": f"{project}/.venv/bin/python"}
    changed = search_paths.env_overrides(env, project, tree.path, tree.local())
    assert changed == {name: value.replace(str(project), str(tree.path)) for name, value in env.items()}


def test_a_worktree_that_a_kill_left_half_made_is_removed(trees, project, tmp_path):
    whole, half = made(trees, project), trees.new(project, "half")
    code = f"""
import os, pathlib
from harness_protocol.home import Home
from harness_server.workspace.worktrees import Worktrees, copying
copying._copy_bytes = lambda *_: os._exit(9)
Worktrees(Home(pathlib.Path({str(tmp_path / "my home")!r}))).new(pathlib.Path.cwd(), "half").make(())
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=project).returncode == 9
    assert (half.path.exists(), half.exists) == (True, False)
    trees.prune_unfinished()
    assert os.listdir(whole.path.parent) == [whole.path.name]
    assert len(git(project, "worktree", "list").splitlines()) == 2
