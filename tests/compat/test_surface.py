from typing import Literal

import click
import msgspec
import pytest

from compat import schemas, signatures, surface


def test_the_record_matches_the_code():
    if problem := surface.check(surface.offered()):
        pytest.fail(problem, pytrace=False)


def params(*fields):
    schema = msgspec.json.schema(msgspec.defstruct("P", fields, kw_only=True))["$defs"]["P"]
    return set(schemas.fields("P", schema, given=True))


def setting(*fields):
    return set(
        surface.settings(msgspec.defstruct("S", [("tables", dict[str, msgspec.defstruct("T", fields)])]))
    )


def flags(*names, **options):
    return set(surface.commands(click.Command("c", params=[click.Option(names, **options)])))


def first(text: str, wait: bool = False) -> None: ...
def longer(text: str, wait: bool = False, *, key: str = "") -> None: ...
def renamed(prompt: str, wait: bool = False) -> None: ...
def shifted(text: str, key: str = "", wait: bool = False) -> None: ...
def stricter(text: str, wait: bool = False, *, key: str) -> None: ...
async def awaited(text: str, wait: bool = False) -> None: ...


def python(function):
    return set(signatures.lines("f", function))


@pytest.mark.parametrize(
    ("before", "after", "breaks"),
    [
        (params(("a", int)), params(("a", int), ("b", int, 0)), False),
        (params(("a", int)), params(("a", int), ("b", int)), True),
        (params(("a", int)), params(("b", int)), True),
        (params(("a", int)), params(("a", str)), True),
        (params(("a", int)), params(("a", int | None)), True),
        (params(("a", list[int])), params(("a", list[str])), True),
        (params(("a", int, 0)), params(("a", int)), True),
        (params(("a", Literal["x"])), params(("a", Literal["x", "y"])), False),
        (params(("a", Literal["x", "y"])), params(("a", Literal["x"])), True),
        (setting(("a", int, 1)), setting(("a", int, 1), ("b", int, 1)), False),
        (setting(("a", int, 1)), setting(("a", int, 2)), True),
        (flags("--all"), flags("--all", "-a"), False),
        (flags("--all", "-a"), flags("--all"), True),
        (flags("--all"), flags("--all", is_flag=True), True),
        (flags("--all"), flags("--all", required=True), True),
        (flags("--days", default=30), flags("--days", default=7), True),
        (python(first), python(longer), False),
        *((python(first), python(other), True) for other in (renamed, shifted, stricter, awaited)),
    ],
)
def test_the_record_distinguishes_a_break_from_an_addition(before, after, breaks):
    assert before != after
    assert bool(before - after) == breaks
