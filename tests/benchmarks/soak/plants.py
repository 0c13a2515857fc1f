"""Faults to plant in the daemon, which show that the checks can fail. See `crash.plants`."""

from dataclasses import dataclass

from benchmarks.soak.gauges import MEMORY


@dataclass(frozen=True)
class Plant:
    # The kind of `Fault` that it must cause.
    caught_as: str
    code: str


def _at_each_connection(statement):
    return f"""
import os, threading
from harness_server.api.connection import Connection

async def serve_and_leak(connection, serve=Connection.serve, kept=[]):
    {statement}
    await serve(connection)

Connection.serve = serve_and_leak
"""


KEEP_WATCHING = """
from harness_server.workspace.watcher import Watch

assert Watch.close
Watch.close = lambda watch: None
"""

SKIP_AN_EVENT = """
from harness_server.sessions.broadcast import Broadcaster

async def skip_one(self, session_id, sink, actor, after, presence, subscribe=Broadcaster.subscribe):
    return await subscribe(self, session_id, sink, actor, after or int("observer" in actor.client), presence)

Broadcaster.subscribe = skip_one
"""

KEEP_BROKEN_TEXT = """
from harness_server.agent import step
from msgspec.structs import replace

def with_debris(stream, reply, incomplete, records=step._Stream.records):
    text = reply.message.text and reply.message.text + " Thinki"
    return records(stream, replace(reply, message=replace(reply.message, text=text)), incomplete)

step._Stream.records = with_debris
"""


def _misreport(event, name, value):
    """A fault that logs a wrong value in one field of an event, and changes nothing else."""
    return f"""
from msgspec.structs import replace
from harness_protocol import events as ev
from harness_server.sessions import log

def misreport(*arguments, stamp=log.stamp):
    def spoil(record):
        return replace(record, event=replace(record.event, {name}={value!r}))
    return [spoil(each) if isinstance(each.event, ev.{event}) else each for each in stamp(*arguments)]

log.stamp = misreport
"""


PLANTS = {
    # It stops at 256 MiB, to spare the machine.
    "memory": Plant(f"{MEMORY} stayed up", _at_each_connection("kept[31:] = []; kept.append(b'x' * 2**23)")),
    "descriptors": Plant("Descriptors stayed up", _at_each_connection("os.pipe(), os.pipe()")),
    "threads": Plant(
        "Threads stayed up",
        _at_each_connection("threading.Thread(target=threading.Event().wait, daemon=True).start()"),
    ),
    "watches": Plant("Watches stayed up", KEEP_WATCHING),
    "zombies": Plant("Processes stayed up", _at_each_connection("os.posix_spawnp('true', ['true'], {})")),
    "litter": Plant(
        "litter", _at_each_connection("os.makedirs(connection._daemon.services.spill('gone'), exist_ok=True)")
    ),
    "skipped-event": Plant("lost event", SKIP_AN_EVENT),
    "broken-reply": Plant("broken reply", KEEP_BROKEN_TEXT),
    "open-turn": Plant("broken turn", _misreport("TurnEnded", "turn_id", "another")),
    "lost-call": Plant("broken call", _misreport("ToolResult", "status", "unknown")),
}
