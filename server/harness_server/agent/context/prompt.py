"""Builds a session's system prompt and tool list, which then stay fixed for the session's life."""

import platform
from collections.abc import Mapping, Sequence
from importlib.resources import files

from harness_protocol.errors import InvalidParams
from harness_protocol.values import ClientTool, Profile
from harness_server.mcp.tool_filter import is_mcp
from harness_server.providers.conversation import Prompt, ToolSpec
from harness_server.settings.tool_names import PATCH, TEXT_EDITORS
from harness_server.tools import arguments, client_tools
from harness_server.tools.builtin import TOOLS, delegate

# A tiny model's default tools, described briefly. It cannot copy text exactly enough for `edit_file`.
_TINY_TOOLS = {
    "read_file": "Read a file.",
    "write_file": "Create a file, or change one by writing all of its new content.",
    "shell": "Run a bash command and get its output.",
}


def build_prompt(
    folder: str | None,
    tools: Sequence[str] | None,
    described: Mapping[str, str],
    *,
    profile: Profile = "capable",
    bare: bool = False,
    worktree: bool = False,
    outside_agents: bool = False,
    patches: bool = False,
    served: Sequence[ClientTool] = (),
) -> Prompt:
    """Builds the system prompt and tool list. `described` overrides tools' descriptions for this session."""
    if unknown := [name for name in tools or () if name not in TOOLS and not is_mcp(name)]:
        choices = ", ".join(TOOLS)
        raise InvalidParams(f"`tools` names {unknown[0]}, which is not a tool. Choose from: {choices}.")
    # The prompt has no path, so all projects share one cached prefix and small models cannot misuse the path.
    where = "in the user's project" if folder else "an empty scratch folder"
    if worktree:
        where = (
            "in a git worktree of the user's project. Of the files that git ignores it has only copies of "
            "dependencies and .env files, and changes to those never reach the project"
        )
    if tools is None and profile == "tiny":
        tools = list(_TINY_TOOLS)
    elif tools is None:
        tools = [name for name in TOOLS if name not in (TEXT_EDITORS if patches else (PATCH,))]
    chosen = (tool for tool in TOOLS.values() if tool.name in tools)
    names = [t.name for t in chosen if (t.in_bare_sessions or not bare) and (folder or not t.needs_project)]
    editors = " or ".join(name for name in (*TEXT_EDITORS, PATCH) if name in names) or "the tools you have"
    wording = "small" if profile == "tiny" and "write_file" not in names else profile
    template = files(__package__).joinpath("prompts", f"{wording}.txt").read_text("utf-8").strip()
    system = template.format(folder=where, system=platform.system(), editors=editors)
    client_tools.check_names(served)
    theirs = (ToolSpec(each.name, each.description, each.schema) for each in served)
    specs = [_spec(name, described.get(name), outside_agents) for name in names]
    return Prompt(system, (*(map(_simplified, specs) if profile == "tiny" else specs), *theirs))


def _simplified(spec: ToolSpec) -> ToolSpec:
    """Leaves a tiny model's tool only its required arguments."""
    if spec.name not in _TINY_TOOLS:
        return spec
    required = {name: spec.parameters["properties"][name] for name in spec.parameters["required"]}
    return ToolSpec(spec.name, _TINY_TOOLS[spec.name], spec.parameters | {"properties": required})


def _spec(name: str, description: str | None, outside_agents: bool) -> ToolSpec:
    schema = arguments.schema(TOOLS[name])
    if name == delegate.TOOL.name and not outside_agents:
        # Small models fill in every parameter that they see, so one with no use is hidden.
        schema = schema | {"properties": {k: v for k, v in schema["properties"].items() if k != "agent"}}
    return ToolSpec(name, description or TOOLS[name].description, schema, TOOLS[name].grammar)
