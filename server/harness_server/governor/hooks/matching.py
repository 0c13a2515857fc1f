"""Which hooks apply."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from harness_protocol.values import Hook
from harness_server.store.records import digest

# A matcher like this is a list of exact names, so `Edit` does not match `NotebookEdit`.
_NAMES = re.compile(r"[\w|, -]+")


class InForce(Struct, frozen=True, dict=True):
    hook: Hook
    sandboxed: bool
    # It is the project's, whose settings have changed since they were trusted. It is not run.
    lapsed: bool = False

    @cached_property
    def key(self) -> str:
        """Names it in the log. A command that is listed twice runs once."""
        return digest(f"{self.hook.event} {self.lapsed} {self.hook.command}".encode())[:16]

    def matches(self, names: Iterable[str]) -> bool:
        matcher = self.hook.matcher.strip()
        if matcher in ("", "*") or self.hook.event == "Stop":
            return True
        if _NAMES.fullmatch(matcher):
            return not set(re.split(r"[|, ]+", matcher)).isdisjoint(names)
        return any(re.search(matcher, name) for name in names)


def next_due(
    hooks: Sequence[InForce], event: str, names: Sequence[str], heard: Collection[str]
) -> InForce | None:
    waiting = (each for each in hooks if each.hook.event == event and each.key not in heard)
    return next((each for each in waiting if each.matches(names)), None)
