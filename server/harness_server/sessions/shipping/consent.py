"""Finds the code that git would run outside the sandbox, and that a model may have written. Blocking I/O.

The sandbox protects git's own config and hooks, but not the project's files that they name. Those are not
watched while a model works, so each version needs the user's approval once.
"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harness_protocol.errors import Conflict
from harness_protocol.shipping import UnsandboxedCode
from harness_server.agent.gate import CallConfig
from harness_server.common.file_list import readable_list
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip
from harness_server.script_trust import references, review
from harness_server.script_trust.script import ScriptFile, read
from harness_server.script_trust.trust import ScriptTrust
from harness_server.sessions.shipping.checkout import Repository

RULE = f"{review.RULE}.git"
MAX_DIFF = 100_000
_ALWAYS = ("reference-transaction", "post-index-change", "pre-auto-gc")
COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", *_ALWAYS)
PUSH_HOOKS = ("pre-push", *_ALWAYS)
# The settings whose value is a command.
_COMMAND_SETTING = lazy_regex(
    r"filter\..*\.(clean|smudge|process)|gpg\.(.*\.)?(program|defaultkeycommand)|core\.(sshcommand|gitproxy)"
    r"|credential\.(.*\.)?helper|remote\..*\.(receivepack|uploadpack)|(hook|trailer)\..*\.(command|cmd)"
)
# Programs that git looks for on the PATH, which may lead into the project.
_HELPERS = ("git", "sh", "bash", "ssh", "ssh-keygen", "gpg")


class Consent(Struct, frozen=True):
    """What the user must agree to before git runs. `question` is None if there is nothing."""

    question: UnsandboxedCode | None = None
    scripts: tuple[ScriptFile, ...] = ()

    @property
    def fingerprint(self) -> list[str]:
        return [self.question.reason if self.question else "", *(each.digest for each in self.scripts)]

    def require(self, allowed: bool) -> None:
        if self.question and not allowed:
            raise Conflict(f"{self.question.reason} Allow that to go on.", kind="unsandboxed")


def needed(
    repo: Repository,
    cwd: Path,
    hooks: tuple[str, ...],
    config: CallConfig,
    trust: ScriptTrust,
    urls: Sequence[str] = (),
) -> Consent:
    if review.is_allowed(RULE, config.policy):
        return Consent()
    writable = (repo.top, cwd, config.policy.root, *config.policy.added)
    protected = (repo.common_folder / "hooks", repo.common_folder / "config")

    def is_exposed(path: str | Path) -> bool:
        path = Path(os.path.normpath(path))
        return any(map(path.is_relative_to, writable)) and not any(map(path.is_relative_to, protected))

    settings = repo.config()
    commands = [value.lstrip("!") for _, key, value in settings if _COMMAND_SETTING.fullmatch(key)]
    commands += (repo.env[name] for name in ("GIT_SSH", "GIT_SSH_COMMAND") if name in repo.env)
    commands += (f"sh {shlex.quote(str(path))}" for path in _hook_files(repo.hooks_folder(), hooks))
    found = references.find("\n".join([*commands, *_HELPERS]), cwd, repo.env)
    included = filter(None, (read(os.path.realpath(path)) for path in {each[0] for each in settings} if path))
    exposed = {each.path: each for each in (*found.scripts, *included) if is_exposed(each.path)}
    scripts = trust.unapproved([exposed[path] for path in sorted(exposed)])
    reasons = []
    if scripts:
        names = readable_list([each.path.removeprefix(f"{repo.top}/") for each in scripts], cwd)
        reasons.append(
            f"Git will run {names} outside the sandbox. A model can change such files, and you have not "
            f"allowed this version yet."
        )
    if found.runs_project:
        reasons.append(
            "Git's hooks will run the project's code outside the sandbox, with any changes that a model "
            f"has made. The allow rule {RULE} spares this question."
        )
    remotes = (os.path.realpath(repo.top / url.removeprefix("file://")) for url in urls)
    if any(os.path.isdir(each) and is_exposed(each) for each in remotes):
        reasons.append("The remote is a folder that a model can change. Its hooks run outside the sandbox.")
    if not reasons:
        return Consent()
    diff = clip(review.diff(scripts, trust, cwd, config.redactor), MAX_DIFF)
    return Consent(UnsandboxedCode(clean(" ".join(reasons)), clean(diff)), tuple(scripts))


def _hook_files(folder: Path, hooks: tuple[str, ...]) -> list[Path]:
    found = [folder / name for name in hooks if os.access(folder / name, os.X_OK)]
    if found and folder.name == "_":
        # Husky's stubs compute the paths of their helper and of the real hooks, one folder up.
        found += [folder / "h", folder / "husky.sh", *(folder.parent / each.name for each in found)]
    return found
