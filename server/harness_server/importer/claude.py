"""Plans the import of the user's Claude Code set-up."""

import glob
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol.errors import InvalidParams
from harness_protocol.importing import ImportKind
from harness_server.importer import claude_servers, links, models
from harness_server.importer.plan import Source, is_guard
from harness_server.settings import claude_settings
from harness_server.settings.claude_settings import ClaudeSettings

_TRUST = "`harness trust` decides on a project's servers"
_PLUGINS = "plugins are not supported. Link a plugin's skills into ~/.agents/skills"
_KEY = "no sign-in is copied. Export it, or run `harness login`"
_CLOUD = "Bedrock, Vertex and Foundry are reached only through a gateway"
_REASONS = {
    **dict.fromkeys(("enableAllProjectMcpServers", "enabledMcpjsonServers"), _TRUST),
    **dict.fromkeys(("enabledPlugins", "extraKnownMarketplaces"), _PLUGINS),
    **dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"), _KEY),
    **dict.fromkeys((f"CLAUDE_CODE_USE_{each}" for each in ("BEDROCK", "VERTEX", "FOUNDRY")), _CLOUD),
    "apiKeyHelper": "no command is run for a key. Run `harness login`",
    "cleanupPeriodDays": "it would delete Harness's sessions. To choose that, set `retention.days`",
    "outputStyle": "write the style in your instructions",
    "MAX_MCP_OUTPUT_TOKENS": "a long result is cut, with the rest in a file",
}
_OTHER_FILES = {
    "output-styles": _REASONS["outputStyle"],
    "keybindings.json": "the chat's keys cannot be changed",
    "projects": "past sessions and their notes stay in Claude Code",
}
_MODE_ADVICE = "To choose it: harness config set permissions.mode"


class _CredentialFile(Struct):
    path: str


def add(folder: Source) -> None:
    links.instructions(folder.at("CLAUDE.md"), "CLAUDE.md")
    links.instructions(folder.at("rules"), "claude")
    links.skills(folder.at("skills"))
    links.commands(folder.at("commands"))
    links.roles(folder.at("agents"))
    source = folder.at("settings.json")
    settings = _read(source)
    rest = dict(settings.other)
    rest.pop("$schema", None)
    variables = source.take(rest, "env", dict[str, Any]) or {}
    env = {name: str(value) for name, value in variables.items() if value is not None}
    source.plan.seen += env.items()
    # With CLAUDE_CONFIG_DIR, the file of servers is inside the folder and not beside it.
    beside = folder.plan.place.user_home if not folder.plan.env.get("CLAUDE_CONFIG_DIR") else folder.path
    displaced = claude_servers.add(folder.at(beside / ".claude.json"), source, rest, env)
    _add_restrictions(source, settings)
    for name, state in (source.take(rest, "skillOverrides", dict[str, str]) or {}).items():
        if state in ("off", "user-invocable-only"):
            links.turn_off_skill(source, name)
    is_sandboxed = _add_sandbox(source, source.take(rest, "sandbox", dict[str, Any], restricts=True) or {})
    _add_allow_rules(source, settings, rest, displaced)
    _add_mode(source, source.take(rest, "permissions.defaultMode", str), is_sandboxed)
    _add_model(source, rest, env)
    if excluded := source.take(rest, "claudeMdExcludes", list[str]):
        source.add(
            "instructions", "claudeMdExcludes", ("instructions", "exclude"), excluded, ", ".join(excluded)
        )
    source.leave_out_rest(rest, _REASONS)
    exported = "commands get your shell's variables, so export it there"
    source.leave_out_rest(env, dict.fromkeys(env, exported) | _REASONS, "env.")
    for name, reason in _OTHER_FILES.items():
        if (other := folder.at(name)).path.exists():
            other.leave_out("setting", name, reason)


def _read(source: Source) -> ClaudeSettings:
    try:
        return claude_settings.convert(source.text(restricts=True) or "", source.path, of_user=True)
    except InvalidParams as error:
        source.leave_out("setting", "the whole file", source.reason(error), restricts=True)
        return ClaudeSettings()


def _add_restrictions(source: Source, settings: ClaudeSettings) -> None:
    for lost in settings.unenforced:
        source.leave_out("rule", lost.what, lost.reason, restricts=True)
    for lost in settings.unconverted:
        # A hook that loses only a `key` still runs.
        guards = (is_guard(lost.what) or lost.what == "all hooks") and not lost.what.startswith("`")
        kind: ImportKind = "rule" if lost.what.startswith("the allow rule") else "hook"
        source.leave_out(kind, lost.what, lost.reason, restricts=guards and not settings.disables_hooks)
    for hook in settings.hooks:
        source.add_hook(hook)
    # These hold with no import. They are copied beside allow rules, which would outlive Claude Code's file.
    for action, rules in (("deny", settings.deny), ("ask", settings.ask)):
        for rule in rules:
            if settings.allow:
                source.add_rule(action, rule)
            else:
                source.report("rule", f"{action} {rule}", "as_is")


def _add_allow_rules(
    source: Source, settings: ClaudeSettings, rest: dict[str, Any], displaced: set[str]
) -> None:
    for rule in settings.allow:
        if rule.startswith("mcp__") and rule.split("__")[1] in displaced:
            source.leave_out("rule", f"allow {rule}", "here that name is another server's")
        elif re.match(r"unsandboxed|accept_changes|network\b|tool\(", rule):
            source.leave_out("rule", f"allow {rule}", "it allows nothing in Claude Code")
        else:
            source.add_rule("allow", rule)
    for path in source.take(rest, "permissions.additionalDirectories", list[str]) or ():
        if path.startswith(("/", "~/")):
            source.add_rule("allow", f"read({glob.escape(path.rstrip('/'))}/**)")
        else:
            source.leave_out("rule", f"the additional folder {path}", "it is relative. Use /add-dir")


def _add_sandbox(source: Source, sandbox: dict[str, Any]) -> bool:
    """Brings the sandbox's lists. Returns whether Claude Code runs sandboxed commands unasked."""
    if not sandbox.pop("enabled", False):
        source.leave_out_rest(sandbox, dict.fromkeys(sandbox, "Claude Code's sandbox is off"), "sandbox.")
        return False
    source.report("setting", "sandbox.enabled", "as_is", "commands run in Harness's sandbox")
    files = source.take(sandbox, "filesystem", dict[str, Any], restricts=True) or {}
    network = source.take(sandbox, "network", dict[str, Any], restricts=True) or {}
    _add_denied_paths(source, files)
    _add_credentials(source, source.take(sandbox, "credentials", dict[str, Any], restricts=True) or {})
    for key, action in (("deniedDomains", "deny"), ("allowedDomains", "allow")):
        for host in source.take(network, key, list[str], restricts=action == "deny") or ():
            source.add_rule(action, f"network({host})")
    for path in source.take(files, "allowWrite", list[str]) or ():
        if source.may_loosen("setting", name := f"sandbox.filesystem.allowWrite {path}"):
            source.add(
                "setting", name, ("sandbox", "writable"), [_full_path(source, path)], "sandbox.writable"
            )
    runs_unasked = sandbox.pop("autoAllowBashIfSandboxed", True) is True
    for prefix, left in (("", sandbox), ("filesystem.", files), ("network.", network)):
        source.leave_out_rest(left, {}, f"sandbox.{prefix}")
    return runs_unasked


def _add_denied_paths(source: Source, files: dict[str, Any]) -> None:
    def real(path: str) -> Path:
        return source.plan.place.user_home / re.sub("^~/?", "", _full_path(source, path))

    exceptions = source.take(files, "allowRead", list[str]) or []
    for path in exceptions:
        source.leave_out("rule", f"sandbox.filesystem.allowRead {path}", "a deny rule has no exceptions")
    for key, kind in (("denyRead", "read"), ("denyWrite", "edit")):
        for path in source.take(files, key, list[str], restricts=True) or ():
            if kind == "read" and any(real(each).is_relative_to(real(path)) for each in exceptions):
                reason = "as a rule it would deny what `allowRead` opens too. Write narrower deny rules"
                source.leave_out("rule", f"sandbox.filesystem.denyRead {path}", reason, restricts=True)
            else:
                source.add_rule("deny", f"{kind}({_full_path(source, path)})")


def _add_credentials(source: Source, credentials: dict[str, Any]) -> None:
    """Denies the files that the sandbox hides or masks. Its variables cannot be withheld."""
    for entry in source.take(credentials, "files", list[_CredentialFile], restricts=True) or ():
        source.add_rule("deny", f"read({_full_path(source, entry.path)})")
    if credentials.pop("envVars", None):
        reason = "commands get all your variables, except providers' keys. Unset those before you start"
        source.leave_out("setting", "sandbox.credentials.envVars", reason, restricts=True)
    source.leave_out_rest(credentials, {}, "sandbox.credentials.")


def _full_path(source: Source, path: str) -> str:
    # A relative path in the sandbox's lists starts at the settings file.
    return path if path.startswith("~") else str(source.path.parent / Path(re.sub("^//", "/", path)))


def _add_mode(source: Source, mode: str | None, is_sandboxed: bool) -> None:
    name = f"defaultMode {mode}"
    if mode in ("default", "manual", "dontAsk"):
        source.plan.modes.append(("ask", source, name))
    elif mode == "plan":
        source.plan.modes.append(("plan", source, name))
    elif mode == "acceptEdits" and is_sandboxed:
        source.plan.modes.append(("sandbox-edit", source, name))
    elif mode == "bypassPermissions":
        source.leave_out(
            "setting", name, f"an import never turns the sandbox off. {_MODE_ADVICE} full-access"
        )
    elif mode:
        reason = f"the nearest mode also runs sandboxed commands unasked. {_MODE_ADVICE} sandbox-edit"
        source.leave_out("setting", name, reason)


def _add_model(source: Source, rest: dict[str, Any], env: dict[str, str]) -> None:
    exported = source.plan.env

    def variable(name: str) -> str | None:
        return env.pop(name, None) or exported.get(name)

    provider, is_usable = "anthropic", True
    url = (variable("ANTHROPIC_BASE_URL") or "").rstrip("/")
    if url and url != "https://api.anthropic.com":
        lines = (line.partition(":") for line in (variable("ANTHROPIC_CUSTOM_HEADERS") or "").splitlines())
        keys = (
            name
            for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
            if env.get(name) or exported.get(name)
        )
        table = {
            "base_url": f"{url}/v1",
            "api": "anthropic",
            "api_key_env": next(keys, None),
            "headers": {name.strip(): text.strip() for name, _, text in lines if text.strip()},
        }
        is_usable = models.add_provider(source, "ANTHROPIC_BASE_URL", provider := "claude-gateway", table)
    named = source.take(rest, "model", str)
    # `[1m]` asks for a larger window, and is no part of the name.
    model = (variable("ANTHROPIC_MODEL") or named or "").strip().removesuffix("[1m]")
    if model.lower() in ("opus", "sonnet", "haiku", "fable"):
        model = variable(f"ANTHROPIC_DEFAULT_{model.upper()}_MODEL") or model
    has_model = False
    if model.lower() in ("opus", "sonnet", "haiku", "fable", "opusplan", "default", "best"):
        source.leave_out("model", model, "it is an alias of Claude Code's. Choose a model with /model")
    elif model and is_usable:
        has_model = models.choose(source, provider, model)
    elif model:
        source.leave_out("model", model, "its server is left out")
    models.set_effort(source, "effortLevel", source.take(rest, "effortLevel", str), has_model=has_model)
