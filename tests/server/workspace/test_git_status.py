from harness_server.workspace.git_status import uncommitted
from support.repos import git, repository, write


def test_it_lists_changes_and_runs_nothing_that_the_repository_names(tmp_path):
    repository(top := tmp_path / "project", {"a.txt": "one", ".gitattributes": "* filter=a=b.c"})
    for key in "filter.a=b.c.clean", "filter.a=b.c.process", "core.fsmonitor":
        git(top, "config", key, f"touch {tmp_path}/ran; cat")
    git(top, "config", "filter.a=b.c.required", "true")
    write(top, {"a.txt": "two", "new/b c.txt": ""})
    assert uncommitted(top, 60) == [(" M", "a.txt"), ("??", "new/")]
    assert not (tmp_path / "ran").exists()
