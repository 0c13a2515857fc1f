"""`Harness`, the agent class that Harbor loads: `harbor run --agent harness_harbor.agent:Harness`."""

import asyncio
import json
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    ResolvedModelConnection,
    require_api_key_for_default_endpoint,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed import base
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.model_api_format import ModelApiFormat

from harness_harbor import bundle, settings, trajectory

INSTALLED = "/installed-agent/harness"
RUNNER = f"{INSTALLED}/venv/bin/python -I -X utf8 {INSTALLED}/runner.py"
# By these classes, Harbor decides whether to retry a trial and whether its reward counts.
ERRORS = {
    "no_credentials|unauthorized": base.AgentAuthenticationError,
    "bad_setting": base.ModelNotFoundError,
    "rate_limited": base.ApiUsageLimitError,
    "model_unavailable": base.ApiOverloadedError,
    "refused": base.AgentSafetyRefusalError,
    "unreachable": base.NetworkConnectionError,
    "context_overflow": base.ContextWindowExceededError,
    "bad_request|bad_stream": base.UnknownApiError,
}


class Harness(base.BaseInstalledAgent):
    """Installs this checkout of Harness in a task's container, and runs the task there as one turn."""

    capabilities = AgentCapabilities(
        atif=True,
        base_url=True,
        mcp_http_headers=True,
        mcp_servers=True,
        native_config=True,
        native_web_tools=True,
        reasoning_effort=True,
        skills=True,
    )
    options_model = settings.Options
    options: settings.Options
    MODEL_CONNECTION = ModelConnectionSpec(supported_api_formats=list(map(ModelApiFormat, settings.APIS)))
    ERROR_PATTERNS: ClassVar[list[base.ErrorPattern]] = [
        base.ErrorPattern(rf"Harness stopped \(({kinds})\)", error) for kinds, error in ERRORS.items()
    ]

    @staticmethod
    def name() -> str:
        return "harness"

    def version(self) -> str:
        return bundle.version()

    @classmethod
    def resolve_model_connection_config(
        cls, model_name: str | None, resolve_env: Callable[..., tuple[str, str] | None], **given: Any
    ) -> ResolvedModelConnection:
        """Gives Harbor the address and key that `config` names, to allow the one and scrub the other."""
        config = settings.load((given.get("kwargs") or {}).get("config"))
        provider = config.get("providers", {}).get(settings.provider_of(model_name), {})
        given["base_url_from_kwargs"] = provider.get("base_url")
        if "api_key_env" in provider:
            key = resolve_env(provider["api_key_env"])
            given["model_api_key_from_kwargs"] = key[1] if key else ""
        return super().resolve_model_connection_config(model_name, resolve_env, **given)

    @classmethod
    def check_model_credentials(cls, connection: ResolvedModelConnection, **_: Any) -> None:
        require_api_key_for_default_endpoint(connection, cls.name())

    async def install(self, environment: BaseEnvironment) -> None:
        machine = await self._output(environment, "uname -m")
        files = await asyncio.to_thread(bundle.build, machine)
        await self.exec_as_root(environment, f"mkdir -p {INSTALLED}")
        await environment.upload_dir(files, INSTALLED)
        await self.exec_as_root(environment, f"sh {INSTALLED}/install.sh")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        uid = int(await self._output(environment, "id -u"))
        home = f"{INSTALLED}-{uid}"
        await self.exec_as_root(environment, f"mkdir -p -m 700 {home}")
        # A file, because Harbor puts both commands and variables on Docker's command line.
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(self._request(instruction), file)
            file.flush()
            await environment.upload_file(Path(file.name), f"{home}/request.json")
        await self.exec_as_root(environment, f"chown {uid} {home} {home}/request.json")

        folders = shlex.join([home, str(self.environment_logs_dir)])
        try:
            await self.exec_as_agent(environment, f"{RUNNER} run {folders}")
        except asyncio.CancelledError:
            # Harbor's timeout ends only the wait. The daemon would work on under the verifier.
            try:
                await self.exec_as_agent(environment, f"{RUNNER} stop {folders}", timeout_sec=60)
            except Exception as error:
                self.logger.warning("Could not stop Harness: %s", error)
            raise

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Fills in the tokens and cost, and writes the trajectory. Harbor calls it after a timeout too."""
        events = trajectory.read_events(self.logs_dir / "events.jsonl")
        if not (converted := trajectory.convert(events, self.version())):
            return
        (self.logs_dir / "trajectory.json").write_text(json.dumps(converted.to_json_dict(), indent=2))
        usage, context.cost_usd = trajectory.totals(events)
        context.n_input_tokens = usage.input_tokens
        context.n_cache_tokens = usage.cache_read_tokens
        context.n_output_tokens = usage.output_tokens

    def _request(self, instruction: str) -> dict[str, Any]:
        """Returns all that `runner.py` needs for one task, keys included."""
        config, env = settings.build(self.model_name, self.options, self.model_connection, self._get_env)
        return {
            "instruction": self.render_instruction(instruction),
            "config": config,
            "env": env,
            "mcp_servers": settings.mcp_servers(self.mcp_servers, self.mcp_header_env),
            "skills": self.skills_dir,
        }

    async def _output(self, environment: BaseEnvironment, command: str) -> str:
        result = await self.exec_as_agent(environment, command)
        # An image's shell may print a greeting first.
        return str(result.stdout).split()[-1]
