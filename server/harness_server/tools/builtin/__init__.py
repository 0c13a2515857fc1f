"""The built-in tools by name. The order is part of every prompt, so changing it empties the prompt caches."""

from typing import Any

from harness_server.tools.builtin import (
    delegate,
    edit_file,
    fetch,
    history,
    job,
    list_files,
    memory,
    plan,
    question,
    read_file,
    search,
    shell,
    skill,
    write_file,
)
from harness_server.tools.tool import Tool

_IN_ORDER: tuple[Tool[Any], ...] = (
    read_file.TOOL,
    write_file.TOOL,
    edit_file.TOOL,
    search.TOOL,
    list_files.TOOL,
    shell.TOOL,
    job.TOOL,
    history.TOOL,
    plan.TOOL,
    question.TOOL,
    memory.TOOL,
    delegate.TOOL,
    skill.TOOL,
    fetch.TOOL,
)
TOOLS: dict[str, Tool[Any]] = {tool.name: tool for tool in _IN_ORDER}
