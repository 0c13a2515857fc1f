from harness_server.workspace import git_diff
from support.repos import git, repository, write


def test_all_uncommitted_work_is_compared_within_bounds_and_no_config_runs(tmp_path):
    names = ("staged", "unstaged", "gone", "reverted", "private/a", "private/b")
    files = {name: f"{name} 1\n" for name in names} | {"moved": "m\n" * 9, "crlf": "a\nb\n"}
    top = repository(tmp_path / "p", files | {".gitignore": "ignored\n"})
    write(top, {"staged": "staged 2\n", "reverted": "reverted 2\n"})
    git(top, "mv", "moved", "renamed")
    git(top, "mv", "private/b", "leaked")
    git(top, "add", "-A")
    (top / "gone").unlink()
    (top / "link").symlink_to(top / "private/a")
    write(top, {"unstaged": "hunter2\n", "reverted": "reverted 1\n", "private/a": "x", "ignored": "x"})
    write(top, {"new/-a b": "new\n", "big": "line\n" * 900, "crlf": "a\r\nc\r\n"})
    write(top, {".git/info/attributes": "* filter=f diff=d\n"})
    with open(top / ".git/config", "a") as config:
        run = f"touch {tmp_path}/ran"
        config.write(f'[filter "f"]\nclean={run}\n[diff "d"]\ntextconv={run}\ncommand={run}\n')
        config.write(f"[diff]\nexternal={run}\n[core]\nfsmonitor={run}\n")
    index = (top / ".git/index").read_bytes()

    changed = git_diff.changes(top, git_diff.resolve(top, "HEAD"), None)
    found = git_diff.compare(
        top, changed, 3000, lambda path: path.parent.name != "private", lambda t: t.replace("hunter2", "***")
    )

    assert found.shown == ["crlf", "gone", "renamed", "reverted", "staged", "unstaged", "link", "new/-a b"]
    hidden = dict.fromkeys(("leaked", "private/a"), git_diff.HIDDEN)
    assert found.left_out == hidden | {"big": git_diff.TOO_LARGE}
    for part in ("+staged 2", "+***", "-gone 1", "rename from moved", "+reverted 2", "+new", " a\n-b\n+c\n"):
        assert part in found.diff
    assert "private/a 1" not in found.diff
    assert not (tmp_path / "ran").exists()
    assert (top / ".git/index").read_bytes() == index
