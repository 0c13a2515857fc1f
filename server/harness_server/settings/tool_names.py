"""Tool names as users write them in rules, hook matchers and role files."""

import re
import shutil
from fnmatch import fnmatchcase

from harness_server.common.spelling import nearest, normalize

# The built-in tools: each is `TOOL` in the module of that name in `tools/builtin/`. The list is here because
# settings are validated against it. Add to the end, since a change of order empties the prompt caches.
# A tool that reads or edits files has that group, which a rule such as `deny = ["read"]` covers.
TOOL_MODULES = {
    "read_file": "read", "write_file": "edit", "edit_file": "edit", "search": "read", "list_files": "read",
    "shell": None, "job": None, "history": None, "plan": None, "question": None, "memory": None,
    "delegate": None, "skill": None, "fetch": None, "apply_patch": "edit", "edit_notebook": "edit",
}  # fmt: skip
# A model has either the first or the other two, unless the session names its tools.
PATCH, TEXT_EDITORS = "apply_patch", ("edit_file", "write_file")
# The last three are made at run time.
BUILT_IN = (*TOOL_MODULES, "mcp", "accept_changes", "unsandboxed")
_CLAUDE = {
    "Read": "read_file",
    "Write": "write_file",
    "Edit": "edit_file",
    "MultiEdit": "edit_file",
    "NotebookEdit": "edit_notebook",
    "Grep": "search",
    "Glob": "list_files",
    "LS": "list_files",
    "Bash": "shell",
    "WebFetch": "fetch",
    "Task": "delegate",
    "Agent": "delegate",
    "AskUserQuestion": "question",
}
# Claude Code's tools that Harness lacks. A restriction on one holds trivially.
ABSENT = (
    "WebSearch", "NotebookRead", "TodoWrite", "TodoRead", "SlashCommand", "BashOutput",
    "KillShell", "KillBash", "EnterPlanMode", "ExitPlanMode", "PowerShell", "TaskOutput", "LSP",
    "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskStop", "SendMessage", "TeamCreate", "TeamDelete",
    "EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList", "Monitor", "ToolSearch",
    "Artifact", "Cd", "Workflow", "ListAgents", "PushNotification", "RemoteTrigger", "ScheduleWakeup",
    "ListMcpResourcesTool", "ReadMcpResourceTool", "SendUserFile",
)  # fmt: skip
# Often denied, and not installed everywhere.
_PROGRAMS = ("sudo", "su", "git", "gh", "curl", "wget", "ssh", "scp", "docker", "kubectl", "terraform", "npm")
_OURS = {normalize(name): name for name in BUILT_IN} | {
    normalize(name): ours for name, ours in _CLAUDE.items()
}
KNOWN = (*BUILT_IN, *_CLAUDE, *ABSENT)


def built_in(name: str) -> str | None:
    """The built-in tool that `name` means, in any case and under Claude Code's name too."""
    return _OURS.get(normalize(name)) if re.fullmatch(r"[\w-]+", name) else None


def editing_as(tool: str, path: str) -> tuple[str, ...]:
    """The tools whose rules and hooks apply when `tool` edits `path`. Two can change a notebook's cells."""
    both = ("edit_file", "edit_notebook")
    return (
        tuple(dict.fromkeys((tool, *both))) if tool in both and path.lower().endswith(".ipynb") else (tool,)
    )


def is_known(name: str) -> bool:
    """Whether `name`, which may have wildcards, can mean anything but a script's own function."""
    if built_in(name) or name in ABSENT or re.match(r"mcp__.|delegate\..", name):
        return True
    # `*delete*` may match an MCP tool, whose name has no dot.
    return bool(re.fullmatch(r"\*[\w*-]*", name)) or any(fnmatchcase(each, name) for each in BUILT_IN)


def misspelling(name: str) -> str | None:
    """What to write, if `name` is a tool's name with a typo."""
    if is_known(name):
        return None
    if found := re.fullmatch(r"mcp[_.:/-]+([a-z0-9*-]+)(?:[_.:/]+(.+))?", name, re.IGNORECASE):
        return "__".join(filter(None, ("mcp", *found.groups())))
    if "*" in name:
        return name.lower() if is_known(name.lower()) else None
    near = nearest(name, KNOWN)
    return near and (built_in(near) or near)


def is_program(name: str) -> bool:
    """Whether a name that is no tool's was probably meant as a command, as in `deny = ["sudo"]`."""
    program = name.rstrip("*")
    return not is_known(name) and (program in _PROGRAMS or shutil.which(program) is not None)
