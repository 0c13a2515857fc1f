"""Writes hooks into settings, and reads what they got and decided."""

import json


def hook(event, command, **more):
    fields = {"event": event, "command": command} | more
    return "[[hooks]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def printing(**answer):
    return f"echo '{json.dumps(answer)}'"


def decisions(session):
    return [result["decision"] for result in session.all("hook_result")]


def hook_inputs(box):
    return [json.loads(line) for line in (box.project / "hook_inputs").read_text().splitlines()]
