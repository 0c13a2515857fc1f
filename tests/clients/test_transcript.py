"""Holds the Python and JavaScript transcript models to the same recorded cases, with no daemon or browser.

A case in `transcripts/` has a session's `events`, the `rows` that they make, and the texts still `queued`.
"""

import json
import subprocess
from pathlib import Path

import harness_web
import msgspec
import pytest

from harness import events as ev
from harness.transcript import TranscriptModel
from harness_acp import calls as acp_calls
from harness_cli.chat.export import format_row
from harness_cli.chat.transcript import Transcript
from harness_cli.output.progress import Progress
from harness_protocol.calls import MAIN_ARGUMENTS, display_of
from harness_protocol.events import EVENT_TYPES
from harness_protocol.values import CallDisplay

CASES = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).with_name("transcripts").glob("*.json")
}
MODULE = (Path(harness_web.__file__).with_name("static") / "transcript.js").as_uri()
STORED = json.loads((Path(__file__).parents[1] / "compat/stored/0.1.0-full/home.json").read_text())


def in_javascript(function, inputs):
    """Maps one of the JavaScript model's functions over the inputs."""
    script = f"""
        import {{ json }} from "node:stream/consumers";
        import {{ {function} }} from "{MODULE}";
        console.log(JSON.stringify((await json(process.stdin)).map({function})));
    """
    command = ["node", "--experimental-detect-module", "--input-type=module", "--eval", script]
    return json.loads(
        subprocess.run(command, input=json.dumps(inputs).encode(), stdout=subprocess.PIPE, check=True).stdout
    )


def in_python(events):
    """The rows in their final state, each where it first appeared."""
    model = TranscriptModel()
    rows = {id(row): row for event in msgspec.convert(events, list[ev.Event]) for row in model.apply(event)}
    return json.loads(
        msgspec.json.encode({"rows": list(rows.values()), "queued": list(model.queued.values())})
    )


def summary(transcript):
    """A transcript as a case gives it: no empty fields, and none that only copy an event."""

    def brief(row):
        if "seq" in row:
            return {"type": row["type"], "seq": row["seq"]}
        row = row | {"seq": row.get("event", {}).get("seq")}
        return {
            name: value for name, value in row.items() if value and name not in ("key", "event", "images")
        }

    return {
        "rows": list(map(brief, transcript["rows"])),
        "queued": [each["text"] for each in transcript["queued"]],
    }


@pytest.fixture(scope="module")
def javascript():
    return dict(
        zip(CASES, in_javascript("buildTranscript", [case["events"] for case in CASES.values()]), strict=True)
    )


@pytest.mark.parametrize("name", sorted(CASES))
def test_both_models_give_the_recorded_rows(name, javascript):
    expected = {"rows": CASES[name]["rows"], "queued": CASES[name]["queued"]}
    assert summary(in_python(CASES[name]["events"])) == expected
    assert summary(javascript[name]) == expected


def test_the_cases_cover_every_event_type():
    assert {event["type"] for case in CASES.values() for event in case["events"]} == set(EVENT_TYPES)


def test_the_models_agree_on_any_page_of_a_log_and_on_a_releases_sessions():
    logs = [case["events"] for case in CASES.values()]
    pages = [log[start:] for log in logs for start in range(len(log))]
    pages += [log[:end] for log in logs for end in range(len(log))]
    pages += [session["events"] for session in STORED["sessions"].values()]
    for page, theirs in zip(pages, in_javascript("buildTranscript", pages), strict=True):
        assert summary(theirs) == summary(in_python(page))


def test_the_models_guess_the_same_display_for_a_call_that_has_none():
    names = (*MAIN_ARGUMENTS, "other")
    given = [
        {},
        {"id": 7},
        {"command": ["é", None]},
        *({one: one, two: two} for one in names for two in names),
    ]
    expected = [msgspec.to_builtins(display_of(ev.ToolCall("c", "tool", each))) for each in given]
    assert in_javascript("displayOf", [{"arguments": each} for each in given]) == expected


def unknown_tool(style, status="ok"):
    return [
        ev.ToolCall(
            "c", "zap", {"path": "unused"}, display=CallDisplay("fetch", "Beam up", "the crew", style)
        ),
        ev.ToolStarted("c", "zap", time="2026-01-01T00:00:00Z"),
        ev.ToolResult("c", "zap", status, "\n".join(f"line {number}." for number in range(9)), 5),
    ]


def in_chat(events):
    lines = []
    transcript = Transcript(lines.extend, "terminal")
    for event in events:
        transcript.event(event)
    assert not transcript.running
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("style", "status", "label", "first", "last"),
    [
        ("collapsed", "ok", True, False, False),
        ("collapsed", "error", True, True, False),
        ("tail", "ok", True, False, True),
        ("full", "ok", True, True, True),
        ("hidden", "ok", False, False, False),
        ("hidden", "error", True, False, True),
    ],
)
def test_the_chat_shows_an_unknown_tool_by_its_display(style, status, label, first, last):
    shown = in_chat(unknown_tool(style, status))
    assert ("Beam up the crew" in shown, "line 0." in shown, "line 8." in shown) == (label, first, last)
    assert "zap" not in shown


@pytest.mark.parametrize(
    ("style", "status", "label", "output"),
    [
        ("collapsed", "ok", True, False),
        ("tail", "ok", True, True),
        ("full", "ok", True, True),
        ("hidden", "ok", False, False),
        ("hidden", "error", True, True),
    ],
)
def test_run_shows_an_unknown_tool_by_its_display(style, status, label, output, capsys):
    progress = Progress()
    for event in unknown_tool(style, status):
        progress(event)
    shown = capsys.readouterr().err
    assert ("● Beam up the crew" in shown, "line 0." in shown) == (label, output)


def test_export_and_editors_show_an_unknown_tool_by_its_display():
    [call] = TranscriptModel().apply(unknown_tool("collapsed")[0])
    start = acp_calls.start(call, "/project")
    assert (start.title, start.kind) == ("Beam up `the crew`", "fetch")
    assert format_row(call) == "```\nBeam up the crew\n```"


@pytest.mark.parametrize("edited", [(), ("/project/a",)])
def test_a_diff_follows_its_approval_only_if_the_user_changed_it(edited, capsys):
    events = [
        ev.ToolCall("c", "write_file", {"path": "a"}),
        ev.ApprovalResolved("p", "c", "allow", None, edited=edited),
        ev.ToolResult("c", "write_file", "ok", "Wrote a.", 0, diff="--- a\n+++ a\n@@ -0,0 +1 @@\n+mine\n"),
    ]
    list(map(Progress(), events))
    assert ("mine" in in_chat(events), "mine" in capsys.readouterr().err) == (bool(edited),) * 2


def test_export_names_attached_files():
    model, events = TranscriptModel(), msgspec.convert(CASES["preamble"]["events"], list[ev.Event])
    rows = [row for event in events for row in model.apply(event)]
    assert format_row(rows[-1]) == "```\nattached: a.txt, src/b.py\n```"


def test_a_command_is_whole_though_its_subject_is_clipped():
    display = CallDisplay("execute", "Run", "echo a…", "tail")
    [call] = TranscriptModel().apply(ev.ToolCall("c", "zap", {"command": "echo all"}, display=display))
    assert (call.label, acp_calls.start(call, "/project").title) == ("Run echo all", "echo all")


def test_a_releases_session_reads_well_with_no_display():
    shown = in_chat(msgspec.convert(STORED["sessions"]["recorded"]["events"], list[ev.Event]))
    for words in ("Open later on Wednesday.", "edit_file hours.txt", "allowed by owner (test)", "unchecked"):
        assert words in shown
