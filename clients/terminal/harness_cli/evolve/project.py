"""Turns a proposal into edits to the project's instructions, skills or settings, and applies them."""

import difflib
import json
import os
import shutil
import stat
import tomllib
from collections.abc import Collection, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
import webencodings

from harness import Client, Conflict, InvalidParams
from harness_cli.evolve.proposals import Proposal
from harness_cli.input.files import decode
from harness_protocol import methods
from harness_protocol.params import InFolder, Params, SetTrust, Where
from harness_protocol.results import Trust


@dataclass(frozen=True)
class Edit:
    path: Path
    before: bytes | None
    after: bytes

    def diff(self, root: Path) -> str:
        name = os.path.relpath(os.path.realpath(self.path), root)
        old, new = (decode(side).splitlines() for side in (self.before, self.after))
        return "\n".join(difflib.unified_diff(old, new, name, name, n=1, lineterm=""))


@dataclass(frozen=True)
class Project:
    root: Path
    instructions: str
    # The instruction file that sessions read. A new AGENTS.md would hide a CLAUDE.md.
    instruction_file: Path
    trust: Trust
    check_names: Collection[str]

    def edits(self, proposal: Proposal) -> list[Edit]:
        """Returns the file edits that make a proposal. Raises `ValueError` if the project already has it."""
        edits = self._edits(proposal)
        for edit in edits:
            real = Path(os.path.realpath(edit.path))
            if not real.is_relative_to(self.root):
                raise _cannot_apply(proposal, f"{edit.path} leads out of the project, to {real}")
            if edit.before is not None and not real.stat().st_mode & stat.S_IWUSR:
                raise _cannot_apply(proposal, f"{edit.path} is read-only")
        return edits

    def _edits(self, proposal: Proposal) -> list[Edit]:
        match proposal.kind:
            case "instruction":
                return [self._with_line(proposal.text.strip())]
            case "skill":
                path = Path(".agents/skills", proposal.name, "SKILL.md")
                if os.path.lexists((self.root / path).parent):
                    raise ValueError(f"There is a skill named {proposal.name} already")
                description = json.dumps(" ".join(proposal.when.split()), ensure_ascii=False)
                head = f"---\nname: {proposal.name}\ndescription: {description}\n---"
                text = f"{head}\n\n{proposal.text.strip()}\n"
                return [Edit(self.root / path, None, text.encode())]
        return [self._with_setting(proposal)]

    async def apply(self, client: Client, edits: list[Edit]) -> bool:
        """Writes the edits, and returns whether they take effect. Untrusted settings stay untrusted."""
        # Checked now, since the file or its trust may have changed while the model worked.
        was_trusted = await self._is_trusted(client)
        for edit in edits:
            if _read(edit.path) != edit.before:
                raise Conflict(
                    f"{edit.path} changed meanwhile, so nothing was written. Add the lines above yourself."
                )
        for edit in edits:
            _write_atomically(edit.path.resolve(), edit.after)
        if all(edit.path != Path(self.trust.path) for edit in edits):
            return True
        now = await client.call(methods.TRUST_GET, InFolder(str(self.root)))
        was_trusted &= now.mcp_servers == self.trust.mcp_servers
        if in_effect := was_trusted and all(_read(edit.path) == edit.after for edit in edits):
            await client.call(methods.TRUST_SET, SetTrust(str(self.root), now.digest))
        return in_effect

    async def _is_trusted(self, client: Client) -> bool:
        """Whether the project's settings file could be trusted as it is with no change in effect."""
        trust = await client.call(methods.TRUST_GET, InFolder(str(self.root)))
        if trust.digest:
            return trust.trusted
        # The deny and ask rules of a trusted file outlast it, until another is trusted in its place.
        rules = (await client.call(methods.PERMISSIONS_GET, Where(str(self.root)))).rules
        return all(rule.source != "the project's settings" for rule in rules)

    def _with_line(self, line: str) -> Edit:
        before = _read(self.instruction_file)
        text, encoding = webencodings.decode(before or b"", "utf-8")
        if line in text or line in self.instructions:
            raise ValueError("The instructions say that already")
        newline = "\r\n" if "\r\n" in text else "\n"
        separator = newline if text and not text.endswith("\n") else ""
        added = f"{separator}- {line.removeprefix('- ')}{newline}"
        return Edit(self.instruction_file, before, (before or b"") + webencodings.encode(added, encoding))

    def _with_setting(self, proposal: Proposal) -> Edit:
        path = Path(self.trust.path)
        saved, encoding = webencodings.decode((before := _read(path)) or b"", "utf-8")
        text = saved.replace("\r\n", "\n")
        # tomlkit would append to an unterminated last line.
        text += "\n" if text and not text.endswith("\n") else ""
        settings, expected = tomlkit.parse(text), tomllib.loads(text)
        # A check of the same name would replace the existing one.
        if proposal.kind == "check" and proposal.name in self.check_names:
            raise ValueError(f"There is a check named {proposal.name} already")
        if proposal.text in expected.get("permissions", {}).get(proposal.kind, ()):
            raise ValueError("The project has that rule already")
        _add(settings, proposal, tomlkit.aot())
        _add(expected, proposal, [])
        if tomllib.loads(text := settings.as_string()) != expected:
            raise _cannot_apply(proposal, f"{path} is laid out in a way that cannot be added to")
        text = text.replace("\n", "\r\n") if "\r\n" in saved else text
        bom = (before or b"").removesuffix(webencodings.encode(saved, encoding))
        return Edit(path, before, bom + webencodings.encode(text, encoding))


async def find(client: Client) -> Project:
    found = await client.instructions(".")
    root, own = Path(found.root or client.absolute()), await client.call(methods.SETTINGS_GET, Params())
    trust = await client.call(methods.TRUST_GET, InFolder(str(root)))
    if Path(trust.path).resolve() == Path(own.path).resolve():
        raise InvalidParams(
            "This is your home folder, whose settings are all projects'. Run it in a project."
        )
    read = (
        Path(file.path)
        for file in found.files
        if file.scope == "project" and not file.imported_by and file.status != "left_out"
    )
    instruction_file = next((path for path in read if path.parent == root), root / "AGENTS.md")
    names = {check.name for check in trust.checks} | {check["name"] for check in own.values.get("checks", ())}
    return Project(root, found.text, instruction_file, trust, names)


def _cannot_apply(proposal: Proposal, why: str) -> InvalidParams:
    return InvalidParams(
        f"{why}, so nothing was changed. The proposal, to add yourself ({proposal.kind}): {proposal.text}"
    )


def _add(settings: MutableMapping[str, Any], proposal: Proposal, empty_checks: list[Any]) -> None:
    if proposal.kind == "check":
        settings.setdefault("checks", empty_checks).append({"name": proposal.name, "command": proposal.text})
    elif proposal.kind not in settings.setdefault("permissions", {}):
        # Assign a whole list: with dotted keys, tomlkit's `setdefault` returns one outside the document.
        settings["permissions"][proposal.kind] = [proposal.text]
    else:
        settings["permissions"][proposal.kind].append(proposal.text)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _write_atomically(path: Path, data: bytes) -> None:
    """Writes a file atomically, by a rename, so that a full disk leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
