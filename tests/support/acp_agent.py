"""An external agent for tests: it speaks ACP on stdio, and does what the words of its task say."""

import json
import os
import sys
import time
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def write():
    call = {"toolCallId": "c", "title": "Write made.txt", "kind": "edit"}
    call["content"] = [{"type": "diff", "path": "made.txt", "newText": "made\n"}]
    update("tool_call", status="pending", **call)
    kinds = ("allow_always", "allow_once", "reject_once")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    send(id="ask", method="session/request_permission", params={"toolCall": call, "options": options})
    if "quit" in task:
        sys.exit("out of memory")
    chosen = json.loads(input())["result"]["outcome"]["optionId"]
    if chosen == "allow_once":
        Path("made.txt").write_text("made\n")
    update("tool_call_update", toolCallId="c", status="completed" if chosen == "allow_once" else "failed")
    say(chosen)


Path(sys.argv[1]).write_text(str(os.getpid()))
print("a banner that is not JSON", flush=True)
received = []
while (request := json.loads(input()))["method"] != "session/prompt":
    received.append(request["params"])
    send(id=request["id"], result={"protocolVersion": 1, "sessionId": "s"})
task = request["params"]["prompt"][0]["text"]
if "write" in task:
    write()
if "tell" in task:
    send(id="read", method="fs/read_text_file", params={"path": "/etc/hostname"})
    keys = [name for name in os.environ if name.endswith("_KEY")]
    say(json.dumps({"received": [*received, request["params"]], "keys": keys, "read": json.loads(input())}))
if "leak" in task:
    say(os.environ["MY_TOKEN"][:9])
    say(os.environ["MY_TOKEN"][9:])
if "hang" in task:
    say("So far.\n")
    time.sleep(60)
update("usage_update", used=1, size=2, cost={"amount": 0.25, "currency": "USD"})
send(id=request["id"], result={"stopReason": "end_turn", "usage": {"inputTokens": 7, "outputTokens": 3}})
