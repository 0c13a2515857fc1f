from harness_protocol import events as ev
from harness_protocol.values import Actor
from harness_server.state.denials import Denials


def test_each_denied_call_is_named_with_who_denied_it():
    phone = Actor("id", "phone", "web")
    outcomes = [
        (ev.ApprovalResolved("a", "c", "deny", phone, reason="not\nnow"), "denied", ""),
        (ev.ApprovalResolved("a", "c", "expired", None), "denied", ""),
        (None, "denied", "Denied by a hook: no."),
        (ev.ApprovalResolved("a", "c", "allow", phone), "error", ""),
        (ev.ApprovalResolved("a", "c", "deny", phone), "error", ""),
    ]
    denials = Denials()
    for number, (resolved, status, output) in enumerate(outcomes):
        call = ev.ToolCall("c", "shell", {"command": f"rm {number}"})
        for event in filter(None, (call, resolved, ev.ToolResult("c", "shell", status, output, 0))):
            denials.apply(event)
    assert denials.lines == [
        "shell `rm 0`: denied by the user (phone), who said: not now",
        "shell `rm 1`: denied, as nobody answered before the approval expired",
        "shell `rm 2`: Denied by a hook: no.",
        "shell `rm 4`: it ran, but a connection was denied by the user (phone)",
    ]
