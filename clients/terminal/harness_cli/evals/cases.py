"""The file format of a case: a recorded session that `harness eval replay` can play back."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from harness_cli.input.files import bad_file, read_text
from harness_protocol.values import Check, Mode, Profile, RuleText

FORMAT = 1

# A relative path that cannot leave the scratch copy or reach its `.git` folder.
ProjectPath = Annotated[str, Meta(pattern=r"(?is)^(?!/|(.*/)?(\.\.|\.git)(/|$))[^\x00]+$")]


class _CaseStruct(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Answer(_CaseStruct):
    """A recorded answer to an approval. `text` is a denial's reason, or the answer to a question."""

    allow: bool
    text: str | None = None


class Call(_CaseStruct):
    tool: str
    arguments: dict[str, Any]
    status: str = ""
    output: str = ""
    # Set if the call asked for approval.
    answer: Answer | None = None


class CheckRun(_CaseStruct):
    name: str
    passed: bool
    output: str


class Step(_CaseStruct):
    """One recorded reply of the model, with the tool calls and checks that followed it."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    checks: list[CheckRun] = field(default_factory=list)
    profile: Profile = "capable"


class Turn(_CaseStruct):
    prompt: str
    steps: list[Step] = field(default_factory=list)
    attached: tuple[ProjectPath, ...] = ()
    careful: bool = False
    expand: bool = False


class Case(_CaseStruct, kw_only=True):
    format: int
    model: str
    mode: Mode
    # False if allow rules or a change of mode decided which calls asked, since a replay has neither.
    compare_approvals: bool = True
    # The session's folder, relative to the project's root.
    folder: ProjectPath = "."
    tools: tuple[str, ...] | None = None
    checks: tuple[Check, ...] = ()
    deny: tuple[RuleText, ...] = ()
    ask: tuple[RuleText, ...] = ()
    turns: Annotated[list[Turn], Meta(min_length=1)]
    files: dict[ProjectPath, str]
    executable: tuple[ProjectPath, ...] = ()
    # The files that the session changed, as it left them. Null is a deleted one.
    changed: dict[str, str | None]

    def steps(self) -> Iterator[Step]:
        return (step for turn in self.turns for step in turn.steps)


class _FormatHeader(Struct):
    format: int


def load_case(path: Path) -> Case:
    text = read_text(path)
    try:
        if msgspec.json.decode(text, type=_FormatHeader).format != FORMAT:
            raise bad_file(path, "this case is in another format. Upgrade Harness")
        return msgspec.json.decode(text, type=Case)
    except (msgspec.DecodeError, RecursionError) as error:
        raise bad_file(path, f"not a case that `harness eval record` would write: {error}") from error


def encode_case(case: Case) -> bytes:
    return msgspec.json.format(msgspec.json.encode(case)) + b"\n"
