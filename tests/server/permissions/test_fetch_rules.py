"""Tests the permission decision on fetches. Nothing here resolves a name or opens a socket."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_server.permissions.access import Fetch
from harness_server.permissions.decide import decide
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.tools.web import urls

MODES = ("read-only", "ask", "sandbox-edit", "full-access")


def judge(text, mode="ask", addresses=(), confined=False, granted=(), **texts):
    rules = [Rule(action, each, "your settings") for action in texts for each in texts[action]]
    rules += [Rule("allow", each, "a grant", granted=True) for each in granted]
    policy = Policy(mode, *[Path("/p")] * 4, rules=tuple(rules), confined=confined)
    url = urls.parse(text)
    return decide(Fetch(url.host, url.port, addresses), policy, "fetch")


def test_a_fetch_asks_per_host_outside_full_access():
    assert [judge("https://a.test/x", mode).action for mode in MODES] == ["ask", "ask", "ask", "allow"]
    assert judge("https://A.test./x").grants == ("fetch(a.test)",)
    assert judge("http://a.test:81/y", granted=["fetch(a.test)"]).action == "allow"
    assert judge("https://b.a.test/", granted=["fetch(a.test)"]).action == "ask"
    assert judge("https://a.test/", allow=["fetch"]).action == "allow"
    assert judge("https://a.test/", allow=["fetch(a.test)"], confined=True).action == "deny"


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        ("bad.test", "HTTPS://BAD.Test./"),
        ("BAD.test.", "bad.test/page"),
        ("bad.test", "https://good.test:pw@bad.test/"),
        ("bad.test", "https://b%61d.test:8443/"),
        ("bad.test", "https://\uff42ad\u3002test/"),
        ("bücher.test", "https://xn--bcher-kva.test/"),
        ("xn--bcher-kva.test", "https://BÜCHER.test/"),
        ("*.bücher.test", "https://a.b.xn--bcher-kva.test/"),
        ("domain:bad.test", "https://bad.test/"),
        ("https://bad.test/only/this", "https://bad.test/other"),
        ("bad.test:*", "https://bad.test:81/"),
        ("10.0.0.0/8", "http://10.9/"),
        ("*", "https://any.test/"),
        ("10.0.0.1", "http://167772161/"),
        ("10.0.0.1", "http://012.0x0.1/"),
        ("0xa000001", "http://[::ffff:10.0.0.1]/"),
        ("fd00::1", "http://[FD00:0:0::0001]/"),
        ("[fd00::1]:80", "http://[fd00::1]/"),
    ],
)
def test_deny_and_ask_rules_match_any_spelling_of_a_host(pattern, url):
    host, rule = urls.parse(url).host, f"fetch({pattern})"
    for action in ("deny", "ask"):
        verdict = judge(url, "full-access", allow=[f"fetch({host})"], **{action: [rule]})
        assert (verdict.action, verdict.rule.text) == (action, rule)


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        ("good.test", "https://good.test@bad.test/"),
        ("good.test", "https://bad.test#@good.test/"),
        ("good.test", "https://good.test.bad.test/"),
        ("*.good.test", "https://notgood.test/"),
        ("good.test:8080", "https://good.test/"),
        ("good.test/docs", "https://good.test/admin"),
    ],
)
def test_an_allow_rule_covers_no_more_than_it_says(pattern, url):
    assert judge(url, allow=[f"fetch({pattern})"]).action == "ask"


@pytest.mark.parametrize(
    "host",
    [
        *("localhost", "app.LOCALHOST.", "127.1", "0", "2130706433", "10.1.2.3", "172.16.0.1", "192.168.1.1"),
        *(
            "169.254.1.1",
            "100.64.0.1",
            "224.0.0.1",
            "[::1]",
            "[::]",
            "[fe80::1%25lo]",
            "[fd00::1]",
            "[fec0::1]",
        ),
        *("[::ffff:7f00:1]", "[::127.0.0.1]", "[64:ff9b::10.0.0.1]", "[2002:a00:1::]"),
    ],
)
def test_a_private_address_needs_a_rule_that_names_it(host):
    url = f"http://{host}/"
    for mode in MODES:
        verdict = judge(url, mode, allow=["fetch", "fetch(*)", "fetch(0.0.0.0/0)"], ask=[f"fetch({host})"])
        assert verdict.action == "deny"
        advised = verdict.reason.partition("needs ")[2].partition(" ")[0]
        assert judge(url, mode, allow=[advised]).action == "allow"
        assert judge(f"http://{host}:81/", mode, allow=[advised]).action == "deny"


def test_a_name_is_checked_against_all_of_its_addresses():
    public, mixed, rule = ("1.2.3.4", "2a00::1"), ("1.2.3.4", "10.0.0.1"), ["fetch(a.test)"]
    assert judge("https://a.test", "full-access", public).action == "allow"
    assert "a.test leads to 10.0.0.1" in judge("https://a.test", "full-access", mixed).reason
    assert judge("https://a.test", addresses=mixed, granted=rule).action == "deny"
    assert (
        judge("https://a.test", addresses=mixed, allow=["fetch(*.test)", "fetch(10.0.0.1)"]).action == "deny"
    )
    assert judge("https://a.test", addresses=mixed, allow=rule).action == "allow"
    assert judge("https://a.test", addresses=mixed, allow=rule, deny=["fetch(10.*)"]).action == "deny"


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/hosts",
        "ftp://a.test",
        "http://",
        "http://a.test\\@b.test",
        "http://a\n.test",
        "http://1.2.3.4.5",
    ],
)
def test_an_unclear_url_is_refused(url):
    with pytest.raises(ValueError, match=r"\w"):
        urls.parse(url)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"a1.:/@[]%#?\\ é", "0x", "::", "%2e", "\u3002"]), max_size=12).map("".join))
def test_a_url_reads_the_same_when_it_is_written_out(rest):
    try:
        url = urls.parse(f"http://{rest}")
    except ValueError:
        return
    assert str(urls.parse(str(url))) == str(url)
    assert judge(str(url), deny=[f"fetch({url.host})"]).rule
