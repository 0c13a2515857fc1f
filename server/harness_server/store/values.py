"""The values that appear in events' metadata. Their field names are part of the stored format."""

from typing import Any

from msgspec import Struct, field

from harness_protocol.values import CommandRun, PlanStep


class StoredEnv(Struct, frozen=True, omit_defaults=True):
    """A client's environment as stored: the harmless variables, and only names and hashes of the rest."""

    kept: dict[str, str]
    withheld: tuple[str, ...]
    # By variable: see `redaction/fingerprints.py`. The first release stored none.
    fingerprints: dict[str, tuple[str, ...]] = field(default_factory=dict)


class InstructionSources(Struct, frozen=True, omit_defaults=True):
    """The files that an `instructions` event was built from."""

    # The text of each file, by path.
    sources: dict[str, str]
    readable: tuple[str, ...]
    # A subdirectory's instructions have `directory`, and the session's opening ones have `settings`.
    # For a rule with `paths`, `directory` is the file that it matched.
    directory: str | None = None
    settings: dict[str, Any] | None = None
    # For a reload: the nested files that have changed.
    stale: tuple[str, ...] = ()


# A path, and its versions before and after. None is absent, and a version can be a file, link or folder.
Change = tuple[str, str | None, str | None]


class Saved(Struct, frozen=True, omit_defaults=True):
    """The checkpoint that was taken for an event, in the project at `root`."""

    root: str
    # The tree before or after a command, and the paths that the command names.
    snapshot: str | None = None
    named: tuple[str, ...] = ()
    # The calls whose untraced jobs were running at the snapshot.
    jobs: tuple[str, ...] = ()
    # When an edit starts: its file, the version before, and the folders that it has to create.
    editing: tuple[str, str | None] | None = None
    missing: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    # Files that were moved in from where no checkpoint reaches, so undo must not delete them.
    kept: tuple[str, ...] = ()
    # The changed paths that someone else may have written, which undo asks about.
    uncertain: tuple[str, ...] = ()
    # The changed paths that checks do not cover: files that git ignores, git's own files, and folders.
    ignored: tuple[str, ...] = ()
    # The git folders that hold some of the changed paths.
    git_folders: tuple[str, ...] = ()
    # What was written and not saved, such as a dependency folder: the reason, by path.
    not_saved: dict[str, str] = field(default_factory=dict)
    # When a command starts: its writes are traced. Afterwards: the last trace segment that this covers.
    traced: bool = False
    segment: int = 0


class Step(Struct, frozen=True, array_like=True):
    """One change to a path, or several with nobody else's in between."""

    before: str | None
    after: str | None
    uncertain: bool = False


class Restored(Struct, frozen=True, omit_defaults=True):
    """What an undo, redo or rewind did to the files of the project at `root`."""

    root: str
    # What was on disk, and what was written in its place.
    changes: tuple[Change, ...] = ()
    # The steps that are in effect from now on, each with its `TurnChanges.seq` and path.
    steps: tuple[tuple[int, str, tuple[Step, ...]], ...] = ()
    # The `TurnChanges.seq` of each turn that now counts as undone, or after a redo no longer does.
    turns: tuple[int, ...] = ()
    # For a redo: the `seq` of the event that it takes back.
    undo: int = 0


class Plan(Struct, frozen=True, omit_defaults=True):
    """The model's to-do list, and whether a person has accepted it."""

    steps: tuple[PlanStep, ...] = ()
    accepted: bool = False
    # The steps' globs are relative to this.
    folder: str = "/"


class Conversation(Struct, frozen=True, omit_defaults=True):
    """All that the model has been sent and believes, as a rewind or its redo leaves it."""

    opening: str = ""
    # The entries of the history, and the notices that wait to join it, as JSON.
    history: str = "[]"
    pending: str = "[]"
    # The provider's count of the last request's tokens, and the estimate at that time.
    measured: tuple[int, int] | None = None
    # Digests of files as the model last saw them, and the files that it knows have changed since.
    seen: dict[str, str] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    plan: Plan = Plan()
    plan_open: bool = False
    # The instruction files that the model has, and the directories whose files it is still to be sent.
    instructions_sent: set[str] = field(default_factory=set)
    instructions_by_directory: dict[str, set[str]] = field(default_factory=dict)
    instructions_due: set[str] = field(default_factory=set)
    notes_due: bool = False
    # What the model has been told of its environment, by topic.
    environment: dict[str, str] = field(default_factory=dict)
    # The digests that attached files replaced in `seen`.
    before_attached: dict[str, str] = field(default_factory=dict)
    # A digest of each listed skill's description, by name, and the loaded skills with their folders.
    skills_listed: dict[str, str] = field(default_factory=dict)
    skills_loaded: list[str] = field(default_factory=list)
    skill_folders: set[str] = field(default_factory=set)
    skill_triggers: list[str] = field(default_factory=list)
    # Why `SessionStart` hooks are due, which have run, and their context that outlasts a compaction.
    start_source: str | None = None
    start_hooks: set[str] = field(default_factory=set)
    start_context: list[str] = field(default_factory=list)


class Origin(Struct, frozen=True, omit_defaults=True):
    """The call that started a subagent's session, and the limits that the subagent inherits."""

    parent_id: str
    call_id: str
    # A role, or a plan that is not yet accepted, keeps the subagent read-only in any mode.
    read_only: bool = False
    # The parent's plan, whose write set applies to the subagent too.
    plan: Plan | None = None
    # The role's tool patterns, for MCP tools that the prompt does not list.
    tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    # Whether it is a read-only reviewer, which can run the project's checks.
    reviews: bool = False
    # The role's `maxTurns`.
    max_steps: int | None = None
    # The parent's `SkillState.triggers`, relative to its root.
    skill_triggers: tuple[str, ...] = ()


class LoadedSkill(Struct, frozen=True):
    """A skill whose text the model has been given."""

    name: str
    # The skill's real folder, if outside the project. Its files may now be read without approval.
    folder: str | None
    # The deny rules from its `disallowed-tools`, which hold until the turn ends.
    denied: tuple[str, ...] = ()


class StartedJob(Struct, frozen=True):
    """A background job that a call left running. `command` is only the start of its text."""

    call_id: str
    number: int
    command: str


class Trial(Struct, frozen=True, omit_defaults=True):
    """A command with which the model tried its work."""

    run: CommandRun
    # It looks like a test, a linter or a build.
    is_test: bool = False
    # The command as a check would have it, if it can be one.
    as_check: str | None = None


class Checkout(Struct, frozen=True):
    """A session's git worktree: its path, the checkout that it came from, and the session's place in it."""

    path: str
    origin: str
    folder: str
    root: str


class Location(Struct, frozen=True):
    """A project folder's identity and git branch, for noticing that either has changed."""

    inode: int
    branch: str | None
