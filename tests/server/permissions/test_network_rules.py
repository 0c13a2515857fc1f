from pathlib import Path

import pytest

from harness_server.permissions import network_rules
from harness_server.permissions.network_rules import Connection, decide_connection
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.settings.rule_syntax import canonical

PUBLIC = Connection("a.example.com", 443, ("93.184.216.34",))
PRIVATE = Connection("a.example.com", 443, ("93.184.216.34", "10.0.0.5"))
LOCAL = Connection("127.0.0.1", 5432, ("127.0.0.1",))


def policy(mode="ask", allow=(), ask=(), deny=(), grant=(), **more):
    texts = {"allow": allow, "ask": ask, "deny": deny}
    rules = [Rule(action, f"network({host})", "here") for action in texts for host in texts[action]]
    rules += (Rule("allow", f"network({host})", "a grant", granted=True) for host in grant)
    return Policy(mode, *[Path("/p")] * 4, rules=tuple(rules), **more)


@pytest.mark.parametrize(
    ("connection", "given", "action"),
    [
        (PUBLIC, {}, "ask"),
        (PUBLIC, {"mode": "sandbox-edit"}, "ask"),
        (PUBLIC, {"allow": ["*.example.com"]}, "allow"),
        (PUBLIC, {"allow": ["example.com", "a.example.com:80"]}, "ask"),
        (PUBLIC, {"allow": ["a.example.com"], "ask": ["*"]}, "ask"),
        (PUBLIC, {"allow": ["*"], "ask": ["*"], "deny": ["93.184.0.0/16"]}, "deny"),
        (PUBLIC, {"allow": ["*"], "mode": "read-only"}, "deny"),
        (PUBLIC, {"grant": ["a.example.com"], "confined": True}, "deny"),
        (PRIVATE, {"allow": ["*", "*.example.com:443"]}, "ask"),
        (PRIVATE, {"grant": ["a.example.com"]}, "ask"),
        (PRIVATE, {"grant": ["a.example.com:443"]}, "allow"),
        (PRIVATE, {"allow": ["a.example.com"]}, "allow"),
        (Connection("a.example.com", 80, ("fe80::1",)), {"allow": ["*"]}, "ask"),
        (LOCAL, {"allow": ["*", "localhost", "localhost:*", "localhost:5433"]}, "ask"),
        (LOCAL, {"allow": ["localhost:5432"]}, "allow"),
        (LOCAL, {"allow": ["127.0.0.1:5432"], "deny": ["localhost"]}, "deny"),
    ],
)
def test_decisions(connection, given, action):
    assert decide_connection(connection, policy(**given)).action == action


def test_a_registry_is_one_question():
    verdict = decide_connection(connection := Connection("pypi.org", 443), policy())
    assert verdict.grants == ("network(pypi.org)", "network(files.pythonhosted.org)")
    assert network_rules.question_subject(connection, verdict) == "PyPI (pypi.org, files.pythonhosted.org)"


def test_no_rule_or_mode_opens_the_daemon():
    addresses = network_rules.daemon_addresses([5432], "https://a.example.com")
    wide = policy("full-access", ["localhost:5432", "localhost:80", "*"], daemon_addresses=addresses)
    for connection in (LOCAL, PUBLIC, Connection("b.test", 5432, ("10.0.0.5",), on_interface=True)):
        assert "Harness daemon" in decide_connection(connection, wide).reason
    assert network_rules.allowed_host_ports(wide) == (80,)


def test_spellings():
    assert canonical("Network(.a.com)", restricts=True) == ("network(a.com)", "network(*.a.com)")
    assert "network(*)" in canonical("network", restricts=True)
    with pytest.raises(ValueError, match=r"as in network\(example.com\)"):
        canonical("network(a.com, b.com)", restricts=True)
