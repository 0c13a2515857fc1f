"""`harness trace` and `harness usage`: show where a session's or a month's time and tokens went."""

import asyncio
import re

import click

from harness import Client, HarnessError
from harness.formatting import plural
from harness_cli.common import client_command, json_option, optional_session, resolve_session
from harness_cli.output.screen import display_path, echo, echo_err, one_line, print_json, print_table
from harness_cli.traces import cells
from harness_cli.traces.render import select_turn, show_trace
from harness_protocol.limits import MAX_USAGE_DAYS
from harness_protocol.traces import UsageRow
from harness_protocol.values import URL_PATTERN

_NO_EXTRA = (
    "--otlp needs Harness's `otel` extra, which is not installed. "
    "From Harness's folder: uv tool install --force '.[otel]' (or pipx, or pip)."
)


def _validate_url(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    if url and not re.match(URL_PATTERN, url):
        raise click.BadParameter("give an address such as http://localhost:4318. An ID goes before --otlp.")
    return url


@click.command()
@optional_session
@click.option("--all", "whole", is_flag=True, help="Show every step, without collapsing any.")
@click.option("--turn", type=click.IntRange(1), metavar="N", help="Only this turn.")
@json_option
@click.option(
    "--otlp",
    is_flag=False,
    flag_value="",
    metavar="[URL]",
    callback=_validate_url,
    help="Send it to an OpenTelemetry receiver: this one, or that of OTEL_EXPORTER_OTLP_ENDPOINT.",
)
@click.option("--content", is_flag=True, help="With --otlp, send prompts, commands and outputs too.")
@client_command
async def trace(
    client: Client,
    session_id: str | None,
    whole: bool,
    turn: int | None,
    as_json: bool,
    otlp: str | None,
    content: bool,
) -> None:
    """Show a session's steps, with their time and cost."""
    if content and otlp is None:
        raise click.UsageError("--content is for --otlp.")
    if as_json and otlp is not None:
        raise click.UsageError("Choose --json or --otlp.")
    session = await resolve_session(client, session_id)
    found = select_turn(await session.trace(), turn)
    if as_json:
        print_json(found)
    elif otlp is None:
        show_trace(found, whole=whole)
    else:
        try:
            from harness_cli.traces import otlp as exporting
            from harness_cli.traces.spans import build_spans, read_content
        except ImportError as error:
            raise HarnessError(_NO_EXTRA) from error
        spans = build_spans(found, await read_content(session, found) if content else None)
        await asyncio.to_thread(exporting.send, spans, otlp)
        echo_err(f"Sent {plural(len(spans), 'span')}.")


@click.command()
@click.option(
    "--days",
    type=click.IntRange(1, MAX_USAGE_DAYS),
    default=30,
    metavar="N",
    help="How many days, today included. The default is 30.",
)
@json_option
@client_command
async def usage(client: Client, days: int, as_json: bool) -> None:
    """Show tokens and cost by day, project and model."""
    report = await client.usage(days)
    if as_json:
        return print_json(report)
    if not report.days:
        return echo_err(f"No model was used {'today' if days == 1 else f'in the last {days} days'}.")
    parts = {"DAY": [*report.days, report.total], "PROJECT": report.projects, "MODEL": report.models}
    for title, rows in parts.items():
        header = (title.ljust(30), "STEPS", "     IN", "CACHED", "    OUT", "      COST")
        print_table(header, [_row(row) for row in rows])
        if title != "MODEL":
            echo()
    if legend := cells.legend(report.total.usage, report.total.cost):
        echo(legend, dim=True)
    return None


def _row(row: UsageRow) -> tuple[str, ...]:
    name = row.name
    if name.startswith("/"):
        name = display_path(name) if display_path(name).startswith("~") else name
    name = one_line(name, 300)
    read, cached, written = cells.token_cells(row.usage)
    partly_known = row.cost is None and row.known_cost
    cost = f"{cells.cost_cell(row.known_cost)}+?" if partly_known else cells.cost_cell(row.cost)
    # The end of a path is its most useful part.
    name = name if len(name) <= 30 else f"…{name[-29:]}"
    return name, f"{row.steps:5}", f"{read:>7}", f"{cached:>6}", f"{written:>7}", f"{cost:>10}"
