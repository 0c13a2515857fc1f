"""Decides whether a web fetch may run, as a pure function of the host and the policy."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from harness_server.permissions import hosts
from harness_server.permissions.access import Fetch
from harness_server.permissions.policy import Policy, Verdict, by_rule
from harness_server.permissions.rules import Rule

# A rule's host may be a pasted URL, or have another agent's `domain:` prefix.
_PATTERN = re.compile(
    r"(?:domain:|(?:https?|\*)://)?(?:[^/]*@)?"
    r"(?P<host>\[[^/]*\]|[^/:]*:[^/:]*:[^/]*|[^/:]*)(?::(?P<port>\d{1,5}|\*))?(?P<path>/.*)?",
    re.DOTALL | re.IGNORECASE,
)


def decide_fetch(fetch: Fetch, policy: Policy, tool: str) -> Verdict:
    host, reached = fetch.host, (fetch.host, *fetch.addresses)
    spellings = list(dict.fromkeys((*reached, *map(hosts.embedded_ipv4, reached))))
    restrictions = [
        by_rule(rule, each if each == host else f"{each}, where {host} leads")
        for rule in policy.restrictions("fetch")
        for each in spellings
        if _covers(rule, each, fetch.port)
    ]
    if restrictions and restrictions[0].action == "deny":
        return restrictions[0]
    if policy.confined:
        return Verdict("deny", "this session is confined to its project, and fetches nothing")
    allows = [rule for rule in policy.select("allow", "fetch") if _covers(rule, host, fetch.port)]
    # A grant cannot allow a private host: its approval did not say so, and DNS may have changed.
    named = any(_names_one_host(rule) and not rule.granted for rule in allows)
    if (private := next(filter(hosts.is_private, reached), None)) and not named:
        what = f"{host} is" if private == host else f"{host} leads to {private}, which is"
        wanted = f"[{host}]:{fetch.port}" if ":" in host else f"{host}:{fetch.port}"
        return Verdict(
            "deny", f"{what} not a public address, so it needs fetch({wanted}) in `permissions.allow`"
        )
    if restrictions:
        return restrictions[0]
    if rule := next(iter(allows), None) or policy.tool_rule("allow", tool):
        return by_rule(rule, host)
    if policy.mode == "full-access":
        return Verdict("allow", "the session is in full-access mode")
    return Verdict("ask", f"it sends a request to {host}", grants=(f"fetch({host})",))


def _covers(rule: Rule, host: str, port: int) -> bool:
    if network := _network(rule):
        return hosts.is_address(host) and ip_address(host) in network
    parts = _PATTERN.fullmatch(rule.pattern)
    if not parts or parts["port"] not in (None, "*", str(port)):
        return False
    # Rules match by host. A rule with a path may then deny more than it says, but must not allow more.
    if rule.action == "allow" and parts["path"] not in (None, "/", "/*"):
        return False
    wanted = parts["host"].strip("[]")
    with suppress(ValueError):
        if "*" not in wanted:
            return hosts.canonical(wanted) == host
        labels = wanted.lower().rstrip(".").split(".")
        pattern = ".".join(each if each.isascii() else hosts.canonical(each) for each in labels)
        return fnmatchcase(host, pattern)
    return False


def _names_one_host(rule: Rule) -> bool:
    parts = _PATTERN.fullmatch(rule.pattern)
    return bool(parts and "*" not in parts["host"] and not _network(rule))


def _network(rule: Rule) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(rule.pattern, strict=False) if "/" in rule.pattern else None
    return None
