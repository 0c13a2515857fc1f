import json

from support.model_server import call
from support.repos import repository

TOKEN = "q8Zr2mXv7LpK4tWc9NbY3hJd"
KEY_START, KEY_LINE = "-----BEGIN " + "PRIVATE KEY-----", "MIIEvQ7xKp2WdT9fLs4GhB6nVc1ZyR8uJe3AoXm5" * 2
RULES = '[permissions]\ndeny = ["read(private/**)", "read(alias.py)"]\nask = ["read(notes.md)"]'


def selection(path, text, start_line=1, **more):
    return {"path": str(path), "text": text, "start_line": start_line} | more


async def test_selections_pass_the_read_rules_and_redaction_before_they_are_stored(box):
    box.configure(RULES)
    box.write(".env", f"API_TOKEN={TOKEN}\nNAME=withheld\n")
    box.write("saved.py", f"x = 1\r\nkey = '{TOKEN}'\r\n")
    (box.project / "link.py").symlink_to(".env")
    (box.project / "alias.py").symlink_to("target.py")
    hidden, outside = "[REDACTED:API_TOKEN]", box.project.parent / "other.py"
    # Each selection, the start of its label, and the text that is kept of it.
    cases = [
        (
            selection(box.project / "calc.py", "a\r\n</selection>", 3, end_line=7),
            "calc.py:3-7",
            "a\n</selection>",
        ),
        (selection("calc.py", "", 9), "calc.py:9", ""),
        (selection(outside, "far"), f"{outside}:1", "far"),
        (selection("Untitled-1", f"use {TOKEN}", untitled=True), "Untitled-1:1", f"use {hidden}"),
        (
            selection("new.py", f"'{TOKEN[:6]}", before="key = ", after=f"{TOKEN[6:]}'"),
            "new.py:1",
            f"'{hidden}",
        ),
        (selection("saved.py", f"{TOKEN[-6:]}'\r\n", 2), "saved.py:2", f"{hidden}'\n"),
        (
            selection("key.txt", KEY_LINE[:20], before=f"{KEY_START}\n", after=f"{KEY_LINE[20:]}\n"),
            "key.txt:1",
            "[REDACTED:private-key]",
        ),
        (selection("calc.py", "b", problems=[f"{TOKEN} is not defined"]), "calc.py:1", "b"),
        (selection(".env", "withheld", 2), ".env:2 (text not sent: it may hold secrets)", ""),
        (selection("link.py", "withheld"), ".env:1 (text not sent: it may hold secrets)", ""),
        (selection("alias.py", "withheld"), "target.py:1 (text not sent: ", ""),
        (selection("private/a.py", "withheld", problems=["withheld"]), "private/a.py:1 (text not sent: ", ""),
        (selection("notes.md", "withheld"), "notes.md:1 (text not sent: ", ""),
    ]
    session = await box.session("It multiplies.", "Planned.", mode="full-access")
    await session.turn("Explain this", context=[given for given, _, _ in cases])

    [message] = session.all("user_message")
    for (_, label, text), kept in zip(cases, message["context"], strict=True):
        assert (kept["label"][: len(label)], kept.get("text", "")) == (label, text)
    assert not any(
        each in json.dumps(message) for each in ('": "withheld"', '["withheld"]', TOKEN[:6], TOKEN[-6:])
    )
    assert message["text"] == (await session.call("get"))["title"] == "Explain this"
    sent = box.conversation()[0]["content"]
    assert sent.startswith(
        'Explain this\n\n<harness>The user has selected lines 3-7 of "calc.py" in their editor.</harness>\n'
        "<selection>\na\n<\\/selection>\n</selection>\n\n"
        '<harness>The user\'s editor shows "calc.py", with the cursor on line 9.'
    )
    assert f"<problems>\n{hidden} is not defined\n</problems>" in sent
    assert sent.count("withheld") == sent.count("The text is withheld by the read rules.") == 5

    await session.turn("/plan tidy it", expand=True, context=[selection("calc.py", "a * b")])
    prompt = session.all("user_message")[-1]["prompt"]
    assert "a * b" not in prompt
    assert any(prompt in each["content"] and "a * b" in each["content"] for each in box.messages())


async def test_a_queued_selection_outlasts_a_compaction_and_a_fork_and_a_rewind_returns_only_the_words(box):
    session = await box.session(call("write_file", path="a", content="x"), "One.", "Two.", "NOTES", "Three.")
    await session.turn("first")
    await session.send("Explain this", context=[selection("calc.py", "a * b")])
    await session.answer("deny")
    await session.next("turn_ended")
    await session.next("turn_ended")
    await session.call("compact")
    await session.next("compacted")
    fork = await session.rpc.attach((await session.call("fork"))["session_id"])
    await fork.send("again")
    while not any(each["text"] == "Three." for each in fork.all("assistant_message")):
        await fork.next("turn_ended")
    assert b"NOTES" in box.model.requests[-1].raw
    assert box.model.requests[-1].raw.count(b"a * b") == 1
    await session.call("rewind", turn=2, restore="conversation")
    assert (await session.next("rewound"))["text"] == "Explain this"


async def test_a_worktrees_session_is_told_that_the_editor_shows_the_projects_copy(box):
    box.configure(RULES)
    repository(box.project, {"calc.py": "a * b\n"})
    session = await box.session("Yes.", worktree=True)
    given = [selection(box.project / name, "a * b") for name in ("calc.py", "private/a.py")]
    await session.turn("Is this right?", context=given)
    shown, denied = session.all("user_message")[0]["context"]
    assert (shown["label"], shown["source"]) == ("calc.py:1", "project")
    assert denied["withheld"]
    assert "the file in your worktree may differ" in box.messages()[0]["content"]
