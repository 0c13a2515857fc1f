"""`harness jobs`: lists background commands, shows their output, stops them and opens their ports."""

import click

from harness import Client, InvalidParams, Job, NotFound, Session
from harness.job_commands import (
    NO_JOBS,
    NO_OUTPUT,
    format_age,
    format_state,
    link_note,
    read_output,
    running,
    stop_job,
)
from harness_cli.common import client_command, json_option, optional_session
from harness_cli.output.browser import open_private_link
from harness_cli.output.screen import (
    echo,
    echo_err,
    has_display,
    one_line,
    print_json,
    print_table,
    short_id,
)

number_argument = click.argument("number", type=int)


class _JobsGroup(click.Group):
    """Reads `harness jobs ID` as `harness jobs list ID`."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # A word before a job's number is a mistyped command, not an id.
        if args[0] not in self.commands and not any(map(str.isdigit, args[1:])):
            args = ["list", *args]
        if args[0] == "list" and ctx.params.get("as_json"):
            args = [*args, "--json"]
        return super().resolve_command(ctx, args)


@click.group(cls=_JobsGroup, invoke_without_command=True, subcommand_metavar="[ID | COMMAND [ARGS]...]")
@json_option
@client_command
async def jobs(client: Client, as_json: bool) -> None:
    """List or manage background jobs.

    Without an ID, a NUMBER is looked for among this folder's sessions.
    """
    await _list(client, None, as_json)


@jobs.command("list")
@optional_session
@json_option
@client_command
async def list_jobs(client: Client, session_id: str | None, as_json: bool) -> None:
    """List the running jobs. With an ID, list that session's, ended ones too."""
    await _list(client, session_id, as_json)


@jobs.command()
@number_argument
@optional_session
@click.option("--follow", "-f", is_flag=True, help="Print until the job ends. Ctrl-C leaves it running.")
@client_command
async def output(client: Client, number: int, session_id: str | None, follow: bool) -> None:
    """Print a job's latest output."""
    printed = False
    async for lines in read_output(await _session_of(client, number, session_id), number, follow=follow):
        echo(lines)
        printed = True
    if not printed:
        echo_err(NO_OUTPUT)


@jobs.command()
@number_argument
@optional_session
@client_command
async def stop(client: Client, number: int, session_id: str | None) -> None:
    """Stop a job and all its processes."""
    echo_err(await stop_job(await _session_of(client, number, session_id), number))


@jobs.command("open")
@number_argument
@optional_session
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="This port, not the job's lowest.")
@click.option("--no-open", is_flag=True, help="Only print the link.")
@client_command
async def open_port(
    client: Client, number: int, session_id: str | None, port: int | None, no_open: bool
) -> None:
    """Open a job's port in a browser, and print the link."""
    link = await (await _session_of(client, number, session_id)).jobs.preview(number, port)
    echo(link.url)
    if note := link_note(link):
        echo_err(note, dim=True)
    if has_display() and not no_open:
        open_private_link(link.url)


async def _list(client: Client, session_id: str | None, as_json: bool) -> None:
    if session_id is None:
        found = running(await client.jobs())
    else:
        found = await (await client.session(session_id)).jobs.list()
    if as_json:
        print_json(found)
    elif not found:
        echo_err("No background job is running." if session_id is None else NO_JOBS)
    else:
        print_table(("JOB", "SESSION", "STATE", "AGE", "PORTS", "COMMAND"), [_row(job) for job in found])
        job = next((job for job in reversed(found) if job.ports), None)
        if job and (await client.session(job.session_id)).jobs.may_preview:
            name = f"{job.number} {short_id(_top_session(job))}"
            echo_err(f"To open a port in your browser: harness jobs open {name}", dim=True)


def _row(job: Job) -> tuple[str, ...]:
    return (
        str(job.number),
        short_id(_top_session(job)),
        format_state(job),
        format_age(job),
        ",".join(str(each.port) for each in job.ports) or "-",
        one_line(job.command, 60),
    )


def _top_session(job: Job) -> str:
    """Returns the session within which a job's number is unique."""
    return job.parent_id or job.session_id


async def _session_of(client: Client, number: int, session_id: str | None) -> Session:
    """Finds the named session, or else the one in this folder that has the job, preferring a running job."""
    if session_id is not None:
        return await client.session(session_id)
    everywhere = [job for job in await client.jobs() if job.number == number]
    if not everywhere:
        raise NotFound(f"There is no job {number}. `harness jobs` lists them.")
    sessions = {info.session_id for info in await client.sessions(".")}
    here = [job for job in everywhere if _top_session(job) in sessions]
    if not here:
        raise NotFound(f"No session of this folder has a job {number}. {_choices(everywhere)}")
    if len(found := running(here) or here) > 1:
        raise InvalidParams(f"{len(found)} sessions of this folder have a job {number}. {_choices(found)}")
    return await client.session(_top_session(found[0]))


def _choices(found: list[Job]) -> str:
    rows = (
        f"\n  {job.number} {short_id(_top_session(job))}  {format_state(job)}: {one_line(job.command, 60)}"
        for job in found
    )
    return f"Add a session's id after the number:{''.join(rows)}"
