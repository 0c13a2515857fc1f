"""`make live`: a real model fixes a one-line bug through `harness run`, over each wire format."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.box import HARNESS, Box

BUGGY = "def add(a, b):\n    return a - b\n"
TASK = "Read calc.py. The function add has a bug: it subtracts. Fix it, then say what you changed."


def attempt(box):
    """Returns "fixed", "miss" (the model's) or "fault" (ours or the server's), and a detail."""
    target = box.write("calc.py", BUGGY)
    command = [HARNESS, "run", "--json", "--mode", "sandbox-edit", TASK]
    done = subprocess.run(command, cwd=box.project, env=box.env, input="", capture_output=True, text=True)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    calls = " ".join(f"{e['tool']}:{e['status']}" for e in events if e["type"] == "tool_result")
    retries = [e["message"] for e in events if "retry_ms" in e]
    if done.returncode not in (0, 3) or retries:
        return "fault", f"{done.stderr.strip()} {retries}"
    if done.returncode == 3:
        # Nothing that asks is ever approved: the model chooses real commands.
        box.cli("sessions", "cancel", events[0]["session_id"])
        return "miss", f"{calls}, then {events[-1]['stop_reason']}"
    answer = [e["text"] for e in events if e["type"] == "assistant_message"][-1]
    # Compared as text, so that nothing the model wrote is run here.
    fixed = "".join(target.read_text().split()) == "".join(BUGGY.replace("-", "+").split())
    return "fixed" if fixed and answer.strip() else "miss", calls or answer[:80]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--apis", nargs="+", default=["chat", "responses", "anthropic"])
    parser.add_argument("--tries", type=int, default=5)
    parser.add_argument("--key-env", help="the variable that holds the server's key")
    args = parser.parse_args()
    if not args.url or not args.model:
        parser.error("name a server and a model: make live URL=http://127.0.0.1:8080/v1 MODEL=name")
    outcomes = {}
    with tempfile.TemporaryDirectory() as scratch:
        box = Box(Path(scratch, "user"), Path(scratch, "project"))
        if args.key_env:
            box.env["LIVE_KEY"] = os.environ[args.key_env]
        try:
            for api in args.apis:
                (box.home / "config.toml").write_text(
                    f'model = "live/{args.model}"\nlimits.steps = 8\n[providers.live]\napi = "{api}"\n'
                    f'base_url = "{args.url}"\napi_key_env = "{"LIVE_KEY" if args.key_env else ""}"\n'
                )
                for _ in range(args.tries):
                    began = time.monotonic()
                    outcome, detail = attempt(box)
                    outcomes.setdefault(api, []).append(outcome)
                    print(f"{api:10} {outcome:6} {time.monotonic() - began:4.0f} s  {detail}", flush=True)
        finally:
            box.stop()
    for api, found in outcomes.items():
        print(
            f"{api}: {found.count('fixed')} of {len(found)} fixed, {found.count('fault')} faults on the wire"
        )
    return any("fault" in found for found in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
