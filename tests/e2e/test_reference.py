"""The reference for commands and settings matches the code, and nothing in it lacks a description."""

import click
import pytest
from msgspec import Struct

from reference import commands, settings
from reference.pages import updated_pages


class Server(Struct):
    command: str
    """The program."""
    timeout: float = 30
    """Seconds."""


class Described(Struct):
    servers: dict[str, Server]
    """The servers."""
    spare: Server | None = None
    """One more."""


class Undescribed(Server):
    retries: int = 1


def test_the_pages_are_up_to_date():
    for path, text in updated_pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make reference`."


def test_a_key_is_listed_once_with_its_type_and_default():
    assert settings.render(Described).splitlines() == [
        "- **`servers.NAME`**: The servers.",
        "  - `command` (string; required): The program.",
        "  - `timeout` (number; default `30`): Seconds.",
        "- **`spare`**: One more.",
    ]


def test_a_setting_needs_a_description():
    with pytest.raises(ValueError, match=r"Undescribed\.retries"):
        settings.render(Undescribed)


def test_commands_and_visible_flags_need_help():
    flags = [click.Option(["--bare"]), click.Option(["--old"], hidden=True)]
    root = click.Group(help="The root.", commands=[click.Command("run", params=flags)])
    with pytest.raises(ValueError, match=r": harness run, harness run --bare$"):
        commands.render(root)
