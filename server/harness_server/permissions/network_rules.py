"""Decides whether a sandboxed command may connect to a host, as a pure function of that and the policy."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct

from harness_server.permissions import hosts, registries
from harness_server.permissions.host_patterns import covers, named_port, names_one_host
from harness_server.permissions.policy import Policy, Verdict, by_rule
from harness_server.permissions.rules import Rule

_LOCALHOST = ("localhost", "127.0.0.1", "::1")


class Connection(Struct, frozen=True):
    """A command's request to connect to a canonical host, with the addresses known for it so far."""

    host: str
    port: int
    addresses: tuple[str, ...] = ()
    # True if an address belongs to one of this machine's interfaces.
    on_interface: bool = False

    @property
    def is_local(self) -> bool:
        return self.on_interface or any(map(hosts.is_loopback, (self.host, *self.addresses)))

    @property
    def is_private(self) -> bool:
        return self.is_local or any(map(hosts.is_private, (self.host, *self.addresses)))

    @property
    def names(self) -> tuple[str, ...]:
        """The names under which an allow rule covers the host, with the usual one first."""
        return _LOCALHOST if self.host in _LOCALHOST else (self.host,)


def decide_connection(connection: Connection, policy: Policy) -> Verdict:
    host, port = connection.names[0], connection.port
    subject = hosts.with_port(host, port)
    if ("localhost" if connection.is_local else host, port) in policy.daemon_addresses or (
        (host, port) in policy.daemon_addresses
    ):
        return Verdict("deny", f"{subject} is the Harness daemon, which no command may reach")
    restriction = next(_restrictions(connection, policy), None)
    if restriction and restriction.action == "deny":
        return restriction
    if policy.confined:
        return Verdict("deny", "this session is confined to its project, and has no network")
    if policy.mode == "read-only":
        return Verdict("deny", "the session is in read-only mode")
    if restriction:
        return Verdict("ask", restriction.reason + _privacy_remark(connection), restriction.rule)
    if rule := next((each for each in policy.select("allow", "network") if _allows(each, connection)), None):
        return by_rule(rule, subject)
    if policy.mode == "full-access":
        return Verdict("allow", "the session is in full-access mode")
    offered = registry[1] if (registry := registries.find(host)) else (host,)
    grants = (hosts.with_port(each, port) if connection.is_private else each for each in offered)
    reason = f"the command connects to {subject}{_privacy_remark(connection)}"
    return Verdict("ask", reason, grants=tuple(f"network({each})" for each in grants))


def question_subject(connection: Connection, verdict: Verdict) -> str:
    """Names the hosts that an answer to an `ask` verdict covers."""
    host = connection.names[0]
    if verdict.grants and (registry := registries.find(host)):
        return f"{registry[0]} ({', '.join(registry[1])})"
    return hosts.with_port(host, connection.port) if connection.is_private else host


def allowed_host_ports(policy: Policy) -> tuple[int, ...]:
    """Returns the ports on the machine's loopback that allow rules name, and nothing denies."""
    named = {
        port
        for rule in policy.select("allow", "network")
        if (port := named_port(rule)) and port < 1 << 16 and _allows(rule, Connection("localhost", port))
    }
    return tuple(
        port for port in named if decide_connection(Connection("localhost", port), policy).action != "deny"
    )


def daemon_addresses(ports: Iterable[int], public_url: str | None) -> frozenset[tuple[str, int]]:
    """Returns `Policy.daemon_addresses`, given the daemon's own ports and any reverse proxy's URL."""
    found = {("localhost", port) for port in ports}
    with suppress(ValueError):
        if public_url and (url := urlsplit(public_url)).hostname:
            host = hosts.canonical(url.hostname)
            port = url.port or (443 if url.scheme == "https" else 80)
            found.add(("localhost" if hosts.is_loopback(host) else host, port))
    return frozenset(found)


def _restrictions(connection: Connection, policy: Policy) -> Iterator[Verdict]:
    """Yields the verdicts of the deny rules, then the ask rules, that cover the host or an address of it."""
    host = connection.host
    reached = (host, *connection.addresses, *(_LOCALHOST if connection.is_local else ()))
    spellings = dict.fromkeys((*reached, *map(hosts.embedded_ipv4, reached)))
    for rule in policy.restrictions("network"):
        for each in spellings:
            if covers(rule, each, connection.port):
                yield by_rule(rule, each if each == host else f"{each}, where {host} leads")
    # A fault in a project's settings adds the ask rule `*`, since a deny rule may be what cannot be read.
    if everything := policy.tool_rule("ask", "network"):
        yield by_rule(everything, host)


def _allows(rule: Rule, connection: Connection) -> bool:
    if not any(covers(rule, name, connection.port) for name in connection.names):
        return False
    if not connection.is_private:
        return True
    # Only a question that said that the host is private offers a grant with a port.
    needs_port = rule.granted or connection.is_local
    return names_one_host(rule) and (named_port(rule) is not None or not needs_port)


def _privacy_remark(connection: Connection) -> str:
    if not connection.is_private:
        return ""
    what = "on this machine" if connection.is_local else "not a public address"
    if hosts.is_private(connection.host) or hosts.is_address(connection.host):
        return f", which is {what}"
    address = next(filter(hosts.is_private, connection.addresses), connection.addresses[0])
    return f", and that name leads to {address}, which is {what}"
