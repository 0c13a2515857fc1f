import json

import pytest

from harness_server.agent.aliases import normalize
from harness_server.providers.conversation import Call
from harness_server.tools.arguments import parse
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import ToolError
from support.model_server import Reply, call

EDIT = {"path": "a", "old_string": "x", "new_string": ""}
OPTIONS = [{"label": "Red", "description": "warm"}, {"label": "Blue"}]
# fmt: off
UNDERSTOOD = [
    ("Read", {"file_path": "a", "pages": "3-5"}, "read_file", {"path": "a", "offset": 3, "limit": 3}),
    ("read", {"filePath": "a", "path": "a"}, "read_file", {"path": "a"}),
    ("read_file", {"path": "", "file": "a", "start_line": 2, "end_line": 2},
     "read_file", {"path": "a", "offset": 2, "limit": 1}),
    ("Write", {"file_path": "a", "content": ""}, "write_file", {"path": "a", "content": ""}),
    ("edit", {"filePath": "a", "oldString": "x", "newString": ""}, "edit_file", EDIT),
    ("edit", {"path": "a", "edits": [{"oldText": "x", "newText": ""}]}, "edit_file", EDIT),
    ("Bash", {"command": "x", "description": "d", "timeout": 2000, "run_in_background": True},
     "shell", {"command": "x", "timeout": 2, "background": True}),
    ("shell", {"command": "x", "timeout": 600_000}, "shell", {"command": "x", "timeout": 600}),
    ("shell", {"command": "x", "timeout": 5_000_000}, "shell", {"command": "x", "timeout": 3600}),
    ("shell", {"command": "x", "timeout": 7200}, "shell", {"command": "x", "timeout": 7200}),
    ("shell", {"command": ["bash", "-lc", "a | b"], "timeout_ms": 500},
     "shell", {"command": "a | b", "timeout": 0.5}),
    ("shell", {"command": ["echo", "a; b"]}, "shell", {"command": "echo 'a; b'"}),
    ("functions.exec_command", {"cmd": "x", "workdir": "w", "tty": False, "yield_time_ms": 9},
     "shell", {"command": "x", "cwd": "w"}),
    ("exec_command", {"cmd": "x", "sandbox_permissions": "require_escalated", "justification": "j"},
     "shell", {"command": "x", "sandbox": False}),
    ("KillShell", {"shell_id": "2"}, "job", {"action": "stop", "id": "2"}),
    ("write_stdin", {"session_id": 2, "chars": "", "yield_time_ms": 1000},
     "job", {"action": "wait", "id": 2, "timeout": 1}),
    ("Glob", {"pattern": "*.py"}, "list_files", {"glob": "*.py"}),
    ("WebFetch", {"url": "u", "prompt": "p"}, "fetch", {"url": "u"}),
    ("Task", {"description": "d", "prompt": "p", "subagent_type": "Explore"},
     "delegate", {"task": "p", "role": "explorer"}),
    ("Agent", {"prompt": "p", "subagent_type": "general-purpose", "isolation": "worktree"},
     "delegate", {"task": "p", "worktree": True}),
    ("AskUserQuestion", {"questions": [{"question": "Which?", "header": "h", "options": OPTIONS}]},
     "question", {"text": "Which?\n- Red: warm\n- Blue", "choices": ["Red", "Blue"]}),
    ("question", {"questions": [{"question": "A?", "options": ["x"]}, {"question": "B?"}]},
     "question", {"text": "1. A?\n- x\n2. B?"}),
    ("Grep", {"pattern": "p", "-i": True, "-n": True, "-A": 3, "-B": 1, "type": "rust", "head_limit": 5},
     "search", {"pattern": "p", "ignore_case": True, "context": 3, "glob": "*.{rs}", "limit": 5}),
    ("grep", {"pattern": "p", "include": "*.c", "output_mode": "files_with_matches"},
     "search", {"pattern": "p", "glob": "*.c", "output": "files"}),
    ("TodoWrite", {"todos": [{"content": "a", "status": "completed", "activeForm": "x"},
                             {"content": "b", "status": "cancelled"},
                             {"content": "c", "status": "in_progress"}]},
     "plan", {"steps": [{"text": "a"}, {"text": "c"}], "done": [1], "start": 2}),
    ("update_plan", {"explanation": "e", "plan": [{"step": "a", "status": "pending"}]},
     "plan", {"steps": [{"text": "a"}]}),
    ("Skill", {"skill": "s"}, "skill", {"name": "s"}),
]
REFUSED = [
    ("Read", {"path": "a", "file_path": "b"}, "as path and as file_path"),
    ("Write", {"path": "a", "content": "", "text": "b"}, "two different values for content"),
    ("shell", {"command": "ls", "cmd": "rm a"}, "as command and as cmd"),
    ("shell", {"command": "x", "sandbox": True, "dangerouslyDisableSandbox": True}, "values for sandbox"),
    ("shell", {"command": ["cd a", "make"]}, "Bad argument"),
    ("exec_command", {"cmd": "x", "tty": True}, "Unknown argument: tty"),
    ("write_stdin", {"session_id": 1, "chars": "y\n"}, "Unknown argument: chars"),
    ("MultiEdit", {"file_path": "a", "edits": [EDIT, EDIT]}, "one edit"),
    ("Grep", {"pattern": "p", "multiline": True}, "Unknown argument: multiline"),
    ("Grep", {"pattern": "p", "type": "py", "glob": "a/**"}, "no type"),
    ("Task", {"prompt": "p", "resume": "id"}, "Unknown argument: resume"),
]
# fmt: on


def test_other_agents_calls_are_understood():
    for name, given, tool, meant in UNDERSTOOD:
        call = normalize(Call("id", name, given), TOOLS)
        assert call == Call("id", tool, meant)
        parse(TOOLS[tool], call.arguments)
        # A replay sends the logged call through again.
        assert normalize(call, TOOLS) == call


@pytest.mark.parametrize(("name", "given", "problem"), REFUSED)
def test_nothing_that_matters_is_dropped(name, given, problem):
    call = normalize(Call("id", name, given), TOOLS)
    if not call.fault:
        with pytest.raises(ToolError, match=problem):
            parse(TOOLS[call.tool], call.arguments)
    else:
        assert problem in call.fault


def test_a_name_leads_only_to_an_offered_tool_and_never_past_a_scripts_own():
    call = Call("id", "Bash", {"cmd": "x"})
    assert normalize(call, ["read_file"]) == call
    assert normalize(call, ["shell", "Bash"]) == call


def test_values_of_any_type_are_left_for_validation():
    for name, given, *_ in UNDERSTOOD + REFUSED:
        for key in given:
            for value in (None, True, -1, 10**400, 1.5, "", "9" * 5000, [], [[]], [{}], {}, [{"status": []}]):
                normalize(Call("id", name, given | {key: value}), TOOLS)


async def test_the_log_and_the_rules_see_our_names_and_the_model_its_own(box):
    box.write("a.txt", "text\n")
    calls = [call("Read", file_path="a.txt"), call("exec_command", cmd=["rm", "a.txt"])]
    session = await box.session(
        Reply(calls=calls), "ok", mode="full-access", restrictions={"deny": ["shell(rm *)"]}
    )
    await session.turn()
    logged = [(event["tool"], event["arguments"]) for event in session.all("tool_call")]
    assert logged == [("read_file", {"path": "a.txt"}), ("shell", {"command": "rm a.txt"})]
    assert [event["status"] for event in session.all("tool_result")] == ["ok", "denied"]
    sent = [each["function"] for message in box.messages() for each in message.get("tool_calls", ())]
    assert [(each["name"], json.loads(each["arguments"])) for each in sent] == [
        ("Read", {"file_path": "a.txt"}),
        ("exec_command", {"cmd": ["rm", "a.txt"]}),
    ]
