from harness_protocol.events import ApprovalRequested
from harness_protocol.values import Preview, SessionInfo
from harness_server.notifications.messages import of_approval


def test_a_subagents_approval_names_it_and_its_parent_by_id_and_never_by_task():
    request = ApprovalRequested("a1", "c1", "shell", "why", Preview("command", "ls"), ())
    fields = {"folder": "/src/shop", "model": "m", "mode": "ask", "created": "", "updated": ""}
    child = SessionInfo(session_id="1" * 32, parent_id="2" * 32, title="private", **fields)
    assert of_approval(request, child, None).body == (
        "shell waits in shop, for subagent 11111111 of session 22222222.\nRun: harness approvals"
    )
