"""The protocol's types for importing a Claude Code or Codex set-up."""

from typing import Annotated, Literal

from msgspec import Struct

from harness_protocol.values import one_of

OtherAgent = Literal["claude", "codex"]
ImportKind = Literal["instructions", "skills", "mcp", "rule", "hook", "model", "setting"]
# `present` is in Harness's own set-up already, and `as_is` works where it is, with no import.
ImportStatus = Literal["new", "present", "as_is", "left_out"]


class ImportItem(Struct, frozen=True):
    """One thing in another agent's `source` file. `detail` says what it becomes, or why it is left out."""

    agent: Annotated[str, one_of(OtherAgent)]
    source: str
    kind: Annotated[str, one_of(ImportKind)]
    name: str
    status: Annotated[str, one_of(ImportStatus)]
    detail: str


class ImportPlan(Struct, frozen=True):
    """What an import brings, with secrets hidden. `digest` is null if nothing is new."""

    items: list[ImportItem]
    digest: str | None
    # The folders in which the agents' set-ups were looked for.
    searched: list[str]
    applied: bool = False
