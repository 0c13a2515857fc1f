"""A scripted run with a bit of everything, for the tests of traces."""

import json

from support.checks_and_plans import set_check, write
from support.model_server import Fail, Reply, call, sse

PRICES = "prices = { input = 3, output = 15, cache_read = 0.3 }"
GOAL = "Make the state good"
BROKEN = "echo collecting; echo 'ValueError: no state' >&2; echo bye; exit 3"


def reply_with_usage(text, usage=None):
    """A reply that reports exactly this usage. With none, the daemon has to estimate."""
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": "stop"}
    return sse(json.dumps({"choices": [choice], "usage": usage}), "[DONE]")


async def eventful(box):
    """Runs a session with a retry, a failed command, an approval, a repaired check and a compaction."""
    set_check(box)
    with (box.home / "config.toml").open("a") as config:
        config.write(f"{PRICES}\n[permissions]\nallow = ['shell(echo *)', 'shell(exit *)']")
    cached = {
        "prompt_tokens": 2000,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 1500},
    }
    session = await box.session(
        Fail(500, "try later", {"retry-after": "0"}),
        Reply(calls=[call("shell", command=BROKEN)], usage=(1000, 10)),
        Reply(calls=[write("bad")], usage=(1000, 10)),
        Reply("done", usage=(1000, 10)),
        Reply(calls=[write("good")], usage=(1000, 10)),
        reply_with_usage("It is fixed.", cached),
        Reply("NOTES", usage=(500, 50)),
    )
    await session.turn(GOAL)
    await session.answer("allow", scope="session")
    assert (await session.stopped())["verdict"] == "verified"
    await session.call("compact")
    await session.next("compacted")
    return session
