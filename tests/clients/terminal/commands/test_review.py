import json

from support.model_server import Fail, call
from support.repos import repository
from support.tmux import Tmux


def finding(severity, title):
    return {"severity": severity, "path": "./__init__.py", "line": 2, "title": title, "detail": "Try 0."}


def test_a_review_is_ranked_and_the_model_then_fixes_it_and_its_test_is_kept(box):
    repository(box.project, {"__init__.py": "one\n", "private/notes": "old\n", "test.sh": "true\n"})
    box.configure('permissions.deny = ["read(private/**)"]')
    box.write("__init__.py", "one\ntwo\n")
    box.write("private/notes", "confidential\n")
    answer = {"findings": [finding("low", "Slow"), finding("high", "Wrong")], "summary": "Not yet."}
    box.model.script(Fail(400, "no more"), json.dumps(answer))

    failed = box.cli("review", "--json", status=1)
    assert (failed.stdout, "The review did not finish" in failed.stderr) == ("", True)

    found = json.loads(box.cli("review", "--json", "--fail-on", "high", "mind", "zero", status=4).stdout)
    assert [(each["title"], each["path"]) for each in found["findings"]] == [
        ("Wrong", "__init__.py"),
        ("Slow", "__init__.py"),
    ]
    assert list(found["left_out"]) == ["private/notes"]
    sent = box.model.requests[-1].raw.decode()
    assert "+two" in sent
    assert "mind zero" in sent
    assert "You are a reviewer" in sent
    assert "confidential" not in sent
    assert '"write_file"' not in sent
    assert "Review uncommitted changes" in [info["title"] for info in box.json("sessions")]

    write = call("write_file", path="fix.py", content="fixed")
    box.model.script(write, call("shell", command="sh test.sh | tail -1"), "Fixed.", write, "Again.")
    with Tmux(box) as tmux:
        window = tmux.open(
            "--continue", "--mode", "full-access", ready="[high] __init__.py:2 Wrong", columns=150
        )
        window.send("fix the first one")
        text = window.expect("/check keeps it")
        assert "1. [high] `__init__.py:2` Wrong" in str(box.messages())
        assert "ran `sh test.sh | tail -1`, which hides its exit status" in text
        window.send("/trace")
        assert "unchecked" not in window.expect("which hides its exit status", 2)
        window.send("/check")
        window.expect('`sh test.sh` is now the check "tests"')
        window.send("/diff all")
        assert "+two" in window.expect("Not shown, since the rules keep it from the model: private/notes")
        (box.project / "fix.py").unlink()
        window.send("once more")
        window.expect("verified")
        window.send("/check")
        window.expect("for an earlier turn. To keep it, write: /check sh test.sh")
        box.model.script(json.dumps({"findings": [finding("medium", "Odd")], "summary": "Nearly."}))
        window.send("/review commit")
        window.expect("[medium] __init__.py:2 Odd")
