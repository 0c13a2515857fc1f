import click

from harness import HarnessError
from harness_cli.common import DONE, ERROR, Target, async_command, json_option
from harness_cli.output.screen import echo, print_json
from harness_protocol import VERSION, methods
from harness_protocol.params import Params, WithEnvironment
from harness_protocol.results import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@json_option
@async_command
async def doctor(target: Target, as_json: bool) -> int:
    """Check the daemon, settings and model. It says how to fix what is wrong."""
    findings = []
    try:
        async with target.connect() as client:
            status = await client.call(methods.DAEMON_STATUS, Params())
            if status.version == VERSION:
                findings.append(Finding("daemon", "ok", f"Harness {status.version}, process {status.pid}"))
            else:
                message = f"It is {status.version}, and this client {VERSION}. Run `harness daemon stop`."
                findings.append(Finding("daemon", "warning", message))
            findings += (await client.call(methods.DAEMON_DIAGNOSE, WithEnvironment(client.env))).findings
    except HarnessError as error:
        findings.append(Finding("daemon", "error", error.message))
    if as_json:
        print_json(findings)
    for finding in () if as_json else findings:
        echo(f"{finding.status:8}", end="", fg=_COLOURS.get(finding.status))
        echo(f"{finding.subject:10}{finding.message}")
    return ERROR if any(finding.status == "error" for finding in findings) else DONE
