"""`harness tour`: a demo with a scripted model, and a real daemon, tools and approvals."""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import click

import harness
from harness_cli.common import CANCELLED, DONE, Target, async_command, stop_daemon
from harness_cli.input import keyboard
from harness_cli.input.approval import InputClosed, terminal_approver
from harness_cli.output.progress import Progress
from harness_cli.output.screen import echo_err
from harness_cli.tour import script
from harness_cli.tour.model import scripted_model
from harness_protocol.events import ApprovalRequested
from harness_protocol.home import Home


@click.command()
@async_command
async def tour(target: Target) -> int:
    """Watch a scripted demo in a scratch project. It needs no key."""
    return await run_tour()


async def run_tour() -> int:
    echo_err("The Harness tour", bold=True)
    echo_err("The model's replies are scripted. The daemon, the tools and the approvals are real.")
    echo_err("It all happens in a scratch folder, which is removed at the end.\n")
    with tempfile.TemporaryDirectory(prefix="harness-tour-") as scratch, scripted_model(script.reply) as url:
        home, project = Home(Path(scratch, "home")), Path(scratch, "shop")
        home.make_state()
        home.config.write_text(f'model = "tour/scripted"\nproviders.tour.base_url = "{url}"\n')
        for name, text in script.PROJECT.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        status = await _run_task(home, project)
    echo_err("\nNext: `harness login` sets up a real model, and `harness` opens this chat in your project.")
    return status


async def _run_task(home: Home, project: Path) -> int:
    async def create(client: harness.Client) -> harness.Session:
        path = os.pathsep.join([os.path.dirname(sys.executable), os.defpath])
        return await client.create_session(project, env={"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"})

    async with harness.connect(home=home.path, name="tour") as client:
        try:
            with chdir(project):
                if keyboard.is_interactive():
                    from harness_cli.chat.launch import open_chat

                    echo_err("Press Enter to send the task. Afterwards try /diff and /undo; Ctrl-D leaves.")
                    await open_chat(
                        Target(None, home.path), create, draft=script.TASK, show_attach_hint=False
                    )
                    return DONE
                echo_err(f'$ harness run "{script.TASK}"', bold=True)
                approve = terminal_approver() or _answer_for_the_user
                result = await (await create(client)).run(script.TASK, approve=approve, on_update=Progress())
            if result.error:
                raise harness.HarnessError(result.error.message)
            return DONE
        except InputClosed:
            return CANCELLED
        finally:
            await stop_daemon(client, home)


def _answer_for_the_user(request: ApprovalRequested) -> harness.Answer:
    allow = request.preview.text != script.DELETE
    key = "y" if allow else "n"
    echo_err(f"Allow? [y/n] {key}   (the tour's answer: there is no terminal to ask on)", bold=True)
    return harness.Answer(allow)
