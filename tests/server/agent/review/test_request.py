import pytest

from harness_protocol.errors import InvalidParams
from harness_server.agent.review.request import parse
from support.repos import git, repository, write


def test_what_each_form_compares_and_why_one_is_refused(tmp_path):
    with pytest.raises(InvalidParams, match="not in a git repository"):
        parse("", tmp_path)
    top = repository(tmp_path / "p", {"a": "1"})
    git(top, "branch", "-M", "main")
    git(top, "checkout", "-qb", "work")
    write(top, {"a": "2"})
    git(top, "commit", "-qam", "second")
    second, first = git(top, "rev-list", "HEAD").split()
    for text, words in {
        "": "no uncommitted changes",
        "--base work": "no changes in work against work",
        "commit nope": "no commit or branch 'nope'",
        "abc1234": "no commit or branch",
        f"--commit=--output={tmp_path}/written": "no commit or branch '--output",
        "--base": "Say what to compare with",
        "--staged": "no option --staged",
        "--commit HEAD --base main": "one thing at a time",
        "#12": "pull requests",
    }.items():
        with pytest.raises(InvalidParams, match=words):
            parse(text, top)
    assert not (tmp_path / "written").exists()

    write(top, {"b": "new"})
    for text, expected in {
        "work on\nthe locks": ("uncommitted changes", second, None, "work on\nthe locks"),
        "-- commit messages": ("uncommitted changes", second, None, "commit messages"),
        "commit": (f"commit {second[:8]} (second)", first, second, ""),
        "HEAD~1 be brief": (f"commit {first[:8]} (start)", None, first, "be brief"),
        "branch": ("work against main", first, None, ""),
        "main be brief": ("work against main", first, None, "be brief"),
        "main..HEAD": ("HEAD against main", first, second, ""),
    }.items():
        found = parse(text, top)
        assert (found.title, found.base, found.head, found.instructions) == expected
