"""Turns Harbor's options into a `config.toml` for Harness, and the variables that it names."""

import copy
import json
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harbor.agents.agent_auth_resolution import ResolvedModelConnection
from harbor.agents.mcp_headers import MCPHeaderEnv
from harbor.agents.options import InstalledAgentOptions
from harbor.models.task.config import MCPServerConfig
from pydantic import Field

from harness_protocol.values import Effort

APIS = {"openai_chat_completions": "chat", "openai_responses": "responses", "anthropic_messages": "anthropic"}
KEY_VARIABLE = "HARNESS_MODEL_API_KEY"
# High enough that a task's own timeout comes first.
DEFAULT_STEPS = 2000


class Options(InstalledAgentOptions):
    """What `--agent-kwarg` takes."""

    version: None = Field(default=None, description="Not supported: check out the version to score.")
    reasoning_effort: Effort | None = Field(default=None, description="How hard the model thinks.")
    max_steps: int | None = Field(default=None, ge=1, description="Model requests for one task.")
    max_tokens: int | None = Field(default=None, ge=1, description="Tokens in and out for one task.")
    max_cost: float | None = Field(default=None, gt=0, description="US dollars for one task.")


def load(config: str | Path | dict[str, Any] | None) -> dict[str, Any]:
    """Reads the `config` option: the path of a `config.toml`, or its tables."""
    if isinstance(config, str | Path):
        return tomllib.loads(Path(config).read_text(encoding="utf-8"))
    return copy.deepcopy(config or {})


def provider_of(model: str | None) -> str:
    if not model or "/" not in model:
        raise ValueError("Harness needs a model and its provider. Give --model PROVIDER/MODEL.")
    return model.partition("/")[0]


def build(
    model: str | None,
    options: Options,
    connection: ResolvedModelConnection,
    get_env: Callable[[str], str | None],
) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the user's config with Harbor's options laid over it, and the values of its variables."""
    config = load(options.config)
    config["model"] = model
    if options.reasoning_effort:
        config["effort"] = options.reasoning_effort
    if options.disable_web_search:
        config.setdefault("permissions", {}).setdefault("deny", []).append("fetch")
    limits = {"steps": options.max_steps, "tokens": options.max_tokens, "cost": options.max_cost}
    given = {name: value for name, value in limits.items() if value}
    config["limits"] = {"steps": DEFAULT_STEPS} | config.get("limits", {}) | given

    names = re.findall(r"\$\{(\w+)", json.dumps([config.get("providers"), config.get("mcp")]))
    env = {name: value for name in names if (value := get_env(name)) is not None}

    name = provider_of(model)
    provider = config.setdefault("providers", {}).setdefault(name, {})
    if connection.model_api_format:
        provider["api"] = APIS[connection.model_api_format]
    if (url := connection.user_supplied_base_url) and url != provider.get("base_url"):
        provider["base_url"] = _with_version(url) if provider.get("api", name) == "anthropic" else url
    if connection.api_key:
        provider["api_key_env"] = KEY_VARIABLE
        env[KEY_VARIABLE] = connection.api_key
    elif url:
        # A gateway may need no key.
        provider.setdefault("api_key_env", "")
    return config, env


def mcp_servers(servers: Sequence[MCPServerConfig], headers: MCPHeaderEnv) -> dict[str, dict[str, Any]]:
    """Returns the fields of a `harness.McpServer` for each of Harbor's servers."""

    def fields(server: MCPServerConfig) -> dict[str, Any]:
        if server.transport == "stdio":
            return {"command": server.command, "args": server.args}
        values = {name: headers.env[variable] for name, variable in headers.refs.get(server.name, {}).items()}
        return {"url": server.url, "sse": server.transport == "sse", "headers": values}

    return {server.name: fields(server) for server in servers}


def _with_version(url: str) -> str:
    """Adds `/v1`, which Harbor, like Anthropic's SDK, leaves out of an address for that format."""
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + "/v1").geturl()
