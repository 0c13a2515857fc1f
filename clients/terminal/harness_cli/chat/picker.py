"""The chat's selection list, which is filtered as the user types."""

import asyncio
from dataclasses import dataclass, field

from harness_cli.chat.paint import paint, truncate, width

ROWS = 8


@dataclass
class Picker:
    title: str
    # Maps each value to its label.
    choices: dict[str, str]
    # The value in force, which is marked and selected at first.
    current: str | None = None
    chosen: asyncio.Future[str | None] = field(default_factory=asyncio.Future)
    query: str = ""
    position: int = 0

    def __post_init__(self) -> None:
        self.search("")

    def search(self, query: str) -> None:
        self.query = query
        self.position = (
            self.matches.index(self.current)
            if self.current and self.current in self.choices and not query
            else 0
        )

    @property
    def matches(self) -> list[str]:
        words = self.query.lower().split()
        return [value for value, label in self.choices.items() if all(w in label.lower() for w in words)]

    def move(self, steps: int) -> None:
        self.position = (self.position + steps) % max(1, len(self.matches))

    def close(self, *, choose: bool) -> None:
        if not self.chosen.done() and (self.matches or not choose):
            self.chosen.set_result(self.matches[self.position] if choose else None)

    def rows(self) -> list[str]:
        matches, start = self.matches, max(0, self.position - ROWS + 1)
        rows = [paint(self.title, "bold") + paint("  type to search, ↑↓, enter, esc", "dim")]
        for position, value in enumerate(matches[start : start + ROWS], start):
            mark = " (current)" if value == self.current else ""
            label = truncate(self.choices[value], width() - 2 - len(mark)) + mark
            rows.append(paint(f"› {label}", "bold", "cyan") if position == self.position else f"  {label}")
        return rows if matches else [*rows, paint("  nothing matches", "dim")]
