"""Plans links from the Harness home to another agent's files, so that one copy serves both agents."""

import os
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.importing import ImportKind
from harness_server.common.agent_folders import AgentFolders
from harness_server.importer.plan import Source
from harness_server.instructions import rule_files
from harness_server.instructions.block import Candidate
from harness_server.instructions.place import real_path
from harness_server.instructions.render import Budget, InstructionRenderer
from harness_server.skills import sources

_SIGN_IN_FILES = (".credentials.json", ".claude.json", "auth.json")


def create(source: Source, kind: ImportKind, name: str, relative: str, content: Path | str) -> bool:
    """Plans a link or a text file in the Harness home, if the path is free. Returns whether it holds."""
    plan, path = source.plan, source.plan.place.home / relative
    detail = f"{'linked' if isinstance(content, Path) else 'saved'} as {plan.label(path)}"
    if not os.path.lexists(path):
        # A folder of the user's may itself be a link into the other agent's, which must not change.
        if not Path(os.path.realpath(path.parent)).is_relative_to(plan.place.home):
            source.leave_out(kind, name, f"{plan.label(path.parent)} is a link. Put it there yourself")
            return False
        plan.files[path] = content
        source.report(kind, name, "new", detail)
    elif real_path(path) == real_path(content) if isinstance(content, Path) else _has_text(path, content):
        source.report(kind, name, "present", detail)
    else:
        source.leave_out(kind, name, f"{plan.label(path)} exists, and is kept. Remove it to import this")
        return False
    return True


def instructions(source: Source, name: str) -> None:
    """Links an instruction file or a rules folder into the user's rules, and lets its imports be read."""
    place, path = source.plan.place, source.path
    if not os.path.exists(path) or (path.is_dir() and not children(path)):
        return
    own = (place.home / each for each in ("AGENTS.override.md", "AGENTS.md", rule_files.USER_FOLDER))
    planned = (each for each in source.plan.files.values() if isinstance(each, Path))
    if real_path(path) in map(real_path, own):
        source.report("instructions", path.name, "present", "the Harness home has the same file")
    elif real_path(path) in map(real_path, planned):
        source.report("instructions", path.name, "new", "it is the same file as the other agent's")
    elif not create(source, "instructions", path.name, f"{rule_files.USER_FOLDER}/{name}", path):
        return
    listed = rule_files.list_files(path, lambda _: None) if path.is_dir() else {path: None}
    _allow_imports(source, [file for file, problem in listed.items() if not problem])


def skills(source: Source) -> None:
    if _needs_link(source):
        create(source, "skills", _listing(source.path), f"skills/{source.agent}", source.path)


def commands(source: Source, prefix: str = "") -> None:
    """Links a folder of command files, which are then called as `/PREFIX:NAME` if there is a prefix."""
    if not _needs_link(source):
        return
    if prefix:
        create(source, "skills", _listing(source.path), f"commands/{prefix}", source.path)
        return
    for path in children(source.path):
        create(source, "skills", path.stem, f"commands/{path.name}", path)


def turn_off_skill(source: Source, name: str) -> None:
    """Keeps a skill from the model. Sessions do so already if the agent's folder is the usual one."""
    if source.path.parent == source.plan.place.user_home / f".{source.agent}":
        source.report("skills", name, "as_is", "kept from the model")
        return
    source.add_rule("deny", f"tool(skill name={name.lower()})")


def roles(source: Source) -> None:
    if real_path(source.path) == real_path(source.plan.place.user_home / ".claude/agents"):
        if children(source.path):
            source.report("skills", _listing(source.path), "as_is", "as roles for subagents")
        return
    for path in sorted(source.path.rglob("*.md")):
        create(source, "skills", path.stem, f"agents/{path.name}", path)


def children(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError:
        return []


def _needs_link(source: Source) -> bool:
    """Whether a folder holds skills or commands that sessions do not find. One that they find is reported."""
    if not children(source.path):
        return False
    home, user_home = source.plan.place.home, source.plan.place.user_home
    # A moved folder is linked, so that a session without the variable has it too.
    found = sources.standing(user_home, user_home, home, user_home, AgentFolders())
    if is_read := any(real_path(each.folder) == real_path(source.path) for each in found):
        source.report("skills", _listing(source.path), "as_is", "`harness skills` lists them")
    return not is_read


def _listing(folder: Path) -> str:
    return ", ".join(each.name.removesuffix(".md") for each in children(folder))


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _allow_imports(source: Source, files: list[Path]) -> None:
    """Follows the files' `@` imports wherever they lead, and lists those in `instructions.imports`."""
    plan = source.plan
    # With the disk's root as the project's, only secrets and Harness's own state are refused.
    anywhere = replace(plan.place, root=Path("/"))
    settings = plan.own.settings.instructions
    settings = replace(settings, exclude=(*settings.exclude, *(f"/*/{name}" for name in _SIGN_IN_FILES)))
    renderer = InstructionRenderer(anywhere, settings, (), {})
    for path in files:
        renderer.finder.open(file := Candidate(path, "user"))
        for each in renderer.render(file, Budget(1 << 30, True, "the limit", "")):
            name = f"@{plan.label(each.path)}" if each.importer else each.path.name
            if not each.sent:
                if each.key not in renderer.sent:
                    reason = "it holds a sign-in" if each.path.name in _SIGN_IN_FILES else each.reason
                    source.leave_out("instructions", name, reason or "it cannot be read")
            elif each.importer and not each.real.is_relative_to(plan.place.home):
                entries = [plan.label(each.path)]
                source.add("instructions", name, ("instructions", "imports"), entries, "read where it is")
