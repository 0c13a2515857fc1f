"""Applies a session's `network` rules to the connections of a sandboxed command."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.errors import HarnessError
from harness_server.common.text import clean, clip
from harness_server.permissions import hosts, registries
from harness_server.permissions.network_rules import Connection, decide_connection, question_subject
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.processes.jobs import CommandSpec
from harness_server.processes.network import mirrors
from harness_server.processes.network.gate import HostGate, Ruling
from harness_server.processes.network.next_hop import NextHops
from harness_server.processes.network.proxy import CommandProxy
from harness_server.processes.network.questions import HostQuestion
from harness_server.processes.network.variables import LOOPBACK
from harness_server.tools.tool import Context
from harness_server.tools.web import download

_HOSTS_FILE = Path("/etc/hosts")
# Behind a next hop, the machine's own DNS may never answer for outside names.
_PROXIED_LOOKUP_SECONDS = 2
_FIRST_UNPRIVILEGED_PORT = 1024
# Nobody outside the user's own network runs a name server for these.
_INTERNAL_DOMAINS = (".internal", ".local", ".lan", ".corp", ".home.arpa")


def proxy_for(
    spec: CommandSpec, ctx: Context, host_ports: Sequence[int], is_job: bool, loop: asyncio.AbstractEventLoop
) -> CommandProxy | None:
    """Returns the proxy for a command, or None if it needs none. Blocks."""
    config = spec.sandbox_config
    if not config or config.read_only or config.settings.network or not ctx.current_policy:
        return None
    named = mirrors.configured(config.user_home, config.root, spec.env)
    # Programs skip the proxy for a mirror on the machine's loopback, so its port is forwarded.
    local_ports = (port for host, port in named if host in LOOPBACK and port >= _FIRST_UNPRIVILEGED_PORT)
    hops = NextHops(spec.env)
    question = partial(HostQuestion, spec.call_id, spec.command, clean(str(spec.cwd)))
    judge = _Judge(ctx.current_policy, hops, {host for host, _ in named})
    gate = HostGate(judge, question, ctx.ask_host, ctx.shells.sandbox.host_questions, is_job=is_job)
    return CommandProxy(gate, hops, {*config.host_ports, *host_ports, *local_ports}, loop)


def describe(host: str, port: int, addresses: Sequence[str] = ()) -> Connection:
    """Describes a connection to a canonical host. With no `addresses`, it sends no DNS query. Blocks."""
    addresses = addresses or _local_addresses(host)
    return Connection(host, port, tuple(addresses), any(map(_is_on_interface, addresses)))


class _Judge:
    """Rules on one command's connections by the policy of the moment."""

    def __init__(
        self, current_policy: Callable[[], Awaitable[Policy]], hops: NextHops, configured: Collection[str]
    ) -> None:
        self._current_policy, self._hops, self._configured = current_policy, hops, configured
        self._left_to_next_hop: set[str] = set()

    async def __call__(self, host: str, port: int, granted: Collection[str], look_up: bool) -> Ruling:
        try:
            host = hosts.canonical(host)
            policy = await self._current_policy()
        except (ValueError, HarnessError) as error:
            return Ruling("deny", clip(clean(str(error)), 300).rstrip("."))
        once = (Rule("allow", each, "an answer for this command", granted=True) for each in granted)
        policy = replace(policy, rules=(*policy.rules, *once))
        connection = await asyncio.to_thread(describe, host, port)
        verdict = decide_connection(connection, policy)
        # If the name is private, looking it up first saves a second question.
        if (
            (look_up or self._is_safe_to_look_up(host))
            and verdict.action != "deny"
            and not connection.addresses
        ):
            connection = await asyncio.to_thread(describe, host, port, await self._look_up(host, port))
            verdict = decide_connection(connection, policy)
        subject = question_subject(connection, verdict)
        return Ruling(
            verdict.action,
            verdict.reason,
            subject,
            verdict.grants,
            host,
            connection.addresses,
            connection.is_local,
        )

    def _is_safe_to_look_up(self, host: str) -> bool:
        """Whether a DNS query for the name cannot carry a command's data to a stranger."""
        return bool(registries.find(host)) or host in self._configured or host.endswith(_INTERNAL_DOMAINS)

    async def _look_up(self, host: str, port: int) -> Sequence[str]:
        proxied = self._hops.applies_to(host, port)
        if host not in self._left_to_next_hop:
            with suppress(OSError):
                async with asyncio.timeout(_PROXIED_LOOKUP_SECONDS if proxied else None):
                    return await asyncio.to_thread(download.look_up, host)
        if proxied:
            self._left_to_next_hop.add(host)
        return ()


def _local_addresses(host: str) -> list[str]:
    if hosts.is_address(host):
        return [host]
    if hosts.is_loopback(host):
        return ["127.0.0.1", "::1"]
    try:
        lines = _HOSTS_FILE.read_text("utf-8", "replace").lower().splitlines()
    except OSError:
        return []
    entries = (line.partition("#")[0].split() for line in lines if host in line)
    return [hosts.canonical(each[0]) for each in entries if host in each[1:] and hosts.is_address(each[0])]


def _is_on_interface(address: str) -> bool:
    """Whether an address is one of this machine's own. Connecting a UDP socket sends nothing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))
        return bool(probe.getsockname()[0] == probe.getpeername()[0])
    return False
