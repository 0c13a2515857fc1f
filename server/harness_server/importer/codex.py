"""Plans the import of the user's Codex set-up."""

import os
from pathlib import Path
from typing import Any

from harness_protocol.values import Mode
from harness_server.importer import codex_hooks, codex_models, codex_rules, codex_servers, links
from harness_server.importer.plan import Source
from harness_server.instructions import rule_files

_SIGN_IN = "no sign-in is copied. Run `harness login`"
_REASONS = {
    **dict.fromkeys(("forced_login_method", "cli_auth_credentials_store", "chatgpt_base_url"), _SIGN_IN),
    **dict.fromkeys(("plugins", "marketplaces", "apps"), "plugins and apps are not supported"),
    **dict.fromkeys(("web_search", "tools"), "there is no web search. An MCP server can add one"),
    "notify": "it takes Codex's own JSON. Use a Stop hook, or `notifications.urls`",
    "shell_environment_policy": "commands get all your variables, except providers' keys",
    "model_instructions_file": "the system prompt cannot be replaced. Put the text in your instructions",
    "agents": "write each role as Markdown in the Harness home's agents/",
}
_PROJECT_ONLY = "it is for one project. Write it in that project's .harness/config.toml"
_PROFILE = "Harness has no profiles. Use --model, --mode and --effort"
# Codex's built-in permission profiles, as sandbox modes.
_PERMISSIONS = {
    ":read-only": "read-only",
    ":workspace": "workspace-write",
    ":danger-full-access": "danger-full-access",
}


def add(folder: Source) -> None:
    override = folder.at("AGENTS.override.md")
    if override.path.is_file() and override.path.stat().st_size:
        links.instructions(override, "codex.md")
        if (hidden := folder.at("AGENTS.md")).path.exists():
            hidden.leave_out("instructions", "AGENTS.md", "AGENTS.override.md hides it, in Codex too")
    else:
        links.instructions(folder.at("AGENTS.md"), "codex.md")
    links.skills(folder.at("skills"))
    links.skills(folder.at(folder.plan.place.user_home / ".agents/skills"))
    links.commands(folder.at("prompts"), "prompts")
    for role in links.children(folder.path / "agents"):
        folder.at("agents").leave_out("skills", role.stem, _REASONS["agents"])
    source = folder.at("config.toml")
    values = _with_profile(folder, source, source.table(restricts=True))
    # Restrictions come first, since one that is left out holds back what loosens.
    sandbox = _sandbox_mode(source, values)
    codex_hooks.add(source, values, folder.at("hooks.json"))
    codex_rules.add(folder.at("rules"))
    _add_mode(source, values, sandbox)
    codex_servers.add(source, values)
    codex_models.add(source, values)
    _add_instructions(source, values)
    _add_disabled_skills(source, source.take(values, "skills", dict[str, Any]) or {})
    _add_project(folder, source, source.take(values, "projects", dict[str, dict[str, Any]]) or {})
    source.leave_out_rest(values, _REASONS)


def _with_profile(folder: Source, source: Source, values: dict[str, Any]) -> dict[str, Any]:
    """Returns the config with its default profile laid over it, and reports the other profiles."""
    chosen = source.take(values, "profile", str, restricts=True)
    profiles = source.take(values, "profiles", dict[str, dict[str, Any]], restricts=True) or {}
    for path in sorted(folder.path.glob("*.config.toml")):
        if (name := path.name.removesuffix(".config.toml")) == chosen:
            profiles[name] = folder.at(path).table(restricts=True)
        else:
            folder.at(path).leave_out("setting", f"the profile {name}", _PROFILE)
    for name in profiles:
        if name != chosen:
            source.leave_out("setting", f"the profile {name}", _PROFILE)
    if chosen and chosen not in profiles:
        source.leave_out("setting", f"the profile {chosen}", "it is not defined", restricts=True)
    return _merged(values, profiles.get(chosen, {}))


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = {key for key, value in over.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | over | {key: _merged(base[key], over[key]) for key in both}


def _sandbox_mode(source: Source, values: dict[str, Any]) -> str | None:
    sandbox: str | None = source.take(values, "sandbox_mode", str, restricts=True)
    if (named := source.take(values, "default_permissions", str, restricts=True)) in _PERMISSIONS:
        return sandbox or _PERMISSIONS[named]
    if named:
        reason = "permission profiles are not converted. Write deny rules and `sandbox` settings"
        source.leave_out("setting", f"default_permissions {named}", reason, restricts=True)
    return sandbox


def _add_mode(source: Source, values: dict[str, Any], sandbox: str | None) -> None:
    policy = source.take(values, "approval_policy", str | dict[str, Any])
    workspace = source.take(values, "sandbox_workspace_write", dict[str, Any]) or {}
    shown = {"sandbox_mode": sandbox, "approval_policy": "granular" if isinstance(policy, dict) else policy}
    name = ", ".join(f"{key} {value}" for key, value in shown.items() if value)
    mode: Mode = "ask"
    if sandbox == "read-only" and policy == "never":
        mode = "read-only"
    elif sandbox == "workspace-write" and policy in (None, "on-request", "on-failure", "never"):
        mode = "sandbox-edit"
    if sandbox == "danger-full-access":
        advice = "To choose it: harness config set permissions.mode full-access"
        source.leave_out("setting", name, f"an import never turns the sandbox off. {advice}")
    elif name:
        source.plan.modes.append((mode, source, name))
    prefix = "sandbox_workspace_write."
    if sandbox != "workspace-write":
        source.leave_out_rest(workspace, dict.fromkeys(workspace, "`sandbox_mode` does not use it"), prefix)
        return
    if source.take(workspace, "network_access", bool) and source.may_loosen("setting", "network_access"):
        source.set("setting", "network_access", ("sandbox", "network"), True)
    for path in source.take(workspace, "writable_roots", list[str]) or ():
        if source.may_loosen("setting", name := f"writable_roots {path}"):
            source.add("setting", name, ("sandbox", "writable"), [path], "sandbox.writable")
    source.leave_out_rest(workspace, dict.fromkeys(workspace, "the sandbox has a /tmp of its own"), prefix)


def _add_instructions(source: Source, values: dict[str, Any]) -> None:
    if (text := source.take(values, "developer_instructions", str) or "").strip():
        path = f"{rule_files.USER_FOLDER}/codex-developer.md"
        links.create(source, "instructions", "developer_instructions", path, text.strip() + "\n")
    if names := source.take(values, name := "project_doc_fallback_filenames", list[str]):
        files = list(dict.fromkeys([*source.plan.own.settings.instructions.files, *names]))
        source.set("instructions", name, ("instructions", "files"), files)
    for name, key, kind in (
        ("project_doc_max_bytes", "max_bytes", int),
        ("project_root_markers", "root_markers", list[str]),
    ):
        if (value := source.take(values, name, kind)) is not None:
            source.set("instructions", name, ("instructions", key), value)


def _add_disabled_skills(source: Source, skills: dict[str, Any]) -> None:
    for entry in source.take(skills, "config", list[dict[str, str | bool]]) or ():
        if entry.get("enabled") is False:
            name = entry.get("name") or Path(str(entry.get("path")).removesuffix("/SKILL.md")).name
            links.turn_off_skill(source, str(name))
    source.leave_out_rest(skills, {}, "skills.")


def _add_project(folder: Source, source: Source, projects: dict[str, dict[str, Any]]) -> None:
    """Brings the servers in the current project's own `.codex`, if Codex trusts that project."""
    if projects:
        reason = "`harness trust` decides here. For a project's .codex/config.toml, import again in it"
        source.leave_out("setting", "projects", reason)
    if not (root := source.plan.place.root) or os.path.realpath(root / ".codex") == os.path.realpath(
        folder.path
    ):
        return
    own = source.at(root / ".codex/config.toml")
    values = own.table()
    levels = (
        table.get("trust_level") for path, table in projects.items() if os.path.realpath(path) == str(root)
    )
    if "trusted" not in levels:
        if values:
            own.leave_out("setting", "the whole file", "Codex does not trust this project")
        return
    codex_servers.add(own, values, str(root))
    own.leave_out_rest(values, dict.fromkeys(values, _PROJECT_ONLY))
    for name in ("rules", "hooks.json"):
        if (other := source.at(root / ".codex" / name)).path.exists():
            other.leave_out("setting", name, _PROJECT_ONLY)
