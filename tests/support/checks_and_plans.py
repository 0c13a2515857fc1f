"""Scripted steps and shorthands for the tests of checks and plans."""

import json

from support.model_server import call

CHECK = "grep -q good state.txt || { echo 'Error: it is not good'; exit 1; }"
REMARK = """echo '{"systemMessage": "All tidy"}' """


def set_check(box, command=CHECK, more=""):
    box.configure(f"[[checks]]\nname = 'tests'\ncommand = '''\n{command}'''\n{more}")


def write(content, path="state.txt"):
    return call("write_file", path=path, content=content)


def last_notice(box, request=-1):
    """The notice that the daemon put at the end of a request to the model."""
    message = box.messages(request)[-1]
    assert message["role"] == "user"
    return message["content"]


def statuses(session):
    return [step["status"] for step in session.all("plan_updated")[-1]["steps"]]


def outputs(session):
    return [result["output"] for result in session.all("tool_result")]


def planned_work(box):
    """Scripts a question, a plan, a failing check, its repair and a hook's message, for a client to show."""
    hook = f"[[hooks]]\nevent = 'Stop'\ncommand = {json.dumps(REMARK)}"
    set_check(box, more=f"[permissions]\nmode = 'sandbox-edit'\n{hook}")
    return [
        call("question", text="Which store?", choices=["SQLite", "Files"]),
        call("plan", steps=[{"text": "Write the state", "writes": ["state.txt"]}, "Tell the user"]),
        write("bad"),
        "First try.",
        write("good"),
        call("plan", done=1),
        "Fixed.",
    ]
