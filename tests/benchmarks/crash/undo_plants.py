"""The code of the planted faults in cancel, undo, redo, rewind and accept. `plants.py` lists them."""

# These pauses let a kill land in the middle even on a busy machine.
_SLOW_WRITES = """
import itertools, time
from harness_server.workspace.checkpoints.restoring import Write

def apply_slowly(write, apply=Write.apply, count=itertools.count()):
    apply(write)
    time.sleep(0.1 * (next(count) % 40 == 10))

Write.apply = apply_slowly
"""

_SLOW_CANCEL = """
import asyncio
from harness_server.sessions.session import Session

async def request_slowly(session, by, request=Session._request_cancel):
    await request(session, by)
    await asyncio.sleep(0.3)

Session._request_cancel = request_slowly
"""

NO_FINISH = f"""{_SLOW_WRITES}
from harness_server.workspace.checkpoints.transaction import Transaction

assert Transaction.is_writing and Transaction.roll_back
Transaction.is_writing, Transaction.roll_back = False, lambda transaction: None
"""

PLANNED_OUTCOME = f"""{_SLOW_WRITES}
from harness_server.sessions.changes import outcomes

settle = outcomes.settle
outcomes.settle = lambda record, failed, *rest: settle(record, dict(), *rest)
"""

OVERWRITE = f"""{_SLOW_WRITES}
from msgspec.structs import replace
from harness_server.workspace.checkpoints.disk import version_on_disk

apply = Write.apply
Write.apply = lambda write: apply(replace(write, old=version_on_disk(write.path)))
"""

STAGING_LEFT = f"""{_SLOW_WRITES}
from harness_server.workspace.checkpoints import transaction

assert transaction.remove_folder
find = transaction.Transaction.unfinished

def find_and_stop_tidying(folder):
    if found := find(folder):
        transaction.remove_folder = lambda folder: None
    return found

transaction.Transaction.unfinished = find_and_stop_tidying
"""

# A rewind that the next daemon finishes returns the files, and not the conversation.
FILES_ONLY = f"""{_SLOW_WRITES}
from msgspec.structs import replace
from harness_server.sessions.changes.transactions import Transactions

run = Transactions.run

def run_forgetfully(transactions, record, *rest):
    return run(transactions, record, *rest, replace(record, meta=replace(record.meta, conversation=None)))

Transactions.run = run_forgetfully
"""

CANCEL_FORGOTTEN = f"""{_SLOW_CANCEL}
from harness_protocol import events as ev
from harness_server.state.turn import Turn

apply = Turn.apply
Turn.apply = lambda turn, event, meta: isinstance(event, ev.CancelRequested) or apply(turn, event, meta)
"""

TRACE_LOST = f"""{_SLOW_CANCEL}
import shutil
from harness_server.processes.tracing.trace import WriteTrace

wait = WriteTrace._wait_for_exit

def wait_and_forget(trace):
    wait(trace)
    shutil.rmtree(trace._folder, ignore_errors=True)

WriteTrace._wait_for_exit = wait_and_forget
"""

TRACER_STAYS = f"""{_SLOW_CANCEL}
import sys
from harness_server.processes.tracing import trace

assert trace._tracers._argv
trace._tracers._argv = [sys.executable, "-P", "-c", '''
import time
from harness_server.processes.tracing.__main__ import Tracer, main
Tracer.run = lambda tracer, run=Tracer.run: (run(tracer), time.sleep(60))
main()
''']
"""
