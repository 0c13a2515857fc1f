"""Matches a host and port against the pattern of a `fetch` or `network` rule."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from harness_server.common.regex import lazy_regex
from harness_server.permissions import hosts
from harness_server.permissions.rules import Rule

# A rule's host may be a pasted URL, or have another agent's `domain:` prefix.
_PATTERN = lazy_regex(
    r"(?:domain:|(?:https?|\*)://)?(?:[^/]*@)?"
    r"(?P<host>\[[^/]*\]|[^/:]*:[^/:]*:[^/]*|[^/:]*)(?::(?P<port>\d{1,5}|\*))?(?P<path>/.*)?",
    re.DOTALL | re.IGNORECASE,
)


def covers(rule: Rule, host: str, port: int) -> bool:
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


def names_one_host(rule: Rule) -> bool:
    parts = _PATTERN.fullmatch(rule.pattern)
    return bool(parts and "*" not in parts["host"] and not _network(rule))


def named_port(rule: Rule) -> int | None:
    parts = _PATTERN.fullmatch(rule.pattern)
    return int(parts["port"]) if parts and parts["port"] not in (None, "*") else None


def _network(rule: Rule) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(rule.pattern, strict=False) if "/" in rule.pattern else None
    return None
