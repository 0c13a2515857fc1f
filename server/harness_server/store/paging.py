"""Helpers for splitting query results into pages that fit a WebSocket frame."""

from collections.abc import Iterable

from harness_protocol.errors import InvalidParams
from harness_protocol.limits import MAX_PAYLOAD

# Sorts after any text, so `id >= prefix AND id < prefix + LAST_CHARACTER` finds a prefix through the index.
LAST_CHARACTER = "\U0010ffff"


def fitting(rows: Iterable[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """Returns as many leading rows as fit one frame, and always at least one."""
    page: list[tuple[int, bytes]] = []
    room = MAX_PAYLOAD
    for row in rows:
        room -= len(row[1]) + 1
        if page and room < 0:
            break
        page.append(row)
    return page


def bad_cursor() -> InvalidParams:
    return InvalidParams("`cursor` is not one that this method gave. Leave it out to get the first page.")
