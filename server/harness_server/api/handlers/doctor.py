"""The handler of `harness doctor`: checks what a task depends on, and says how to fix what is wrong."""

import asyncio
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.errors import HarnessError
from harness_protocol.limits import MIB
from harness_protocol.results import Diagnosis, Finding
from harness_server.api.caller import Caller, handles
from harness_server.common import ripgrep
from harness_server.notifications import sender
from harness_server.processes import sandbox
from harness_server.processes.resources import limits, machine
from harness_server.processes.sandbox import shared_memory
from harness_server.sessions.config.rules import no_sandbox
from harness_server.sessions.services import Services, no_model, provider_of
from harness_server.settings.schema import Settings
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.values import RAISE_BUDGET

LOW_DISK = 100 * MIB
NEARLY_FULL = 0.8


@handles(m.DAEMON_DIAGNOSE)
async def diagnose(caller: Caller, params: p.WithEnvironment) -> Diagnosis:
    services, env = caller.services, params.env or {}
    try:
        loaded = services.settings.load()
    except HarnessError as error:
        findings = [Finding("settings", "error", error.message)]
    else:
        findings = [Finding("settings", "warning", warning) for warning in loaded.warnings]
        findings += [Finding("notify", "warning", each) for each in await sender.problems(loaded.settings)]
        if loaded.settings.server.listen and not caller.daemon.address.url:
            message = "`server.listen` applies once the daemon restarts: run `harness daemon stop`."
            findings.append(Finding("settings", "warning", message))
        elif not caller.daemon.address.url and await services.store.devices.all():
            message = "The paired devices' port was taken. Free it, and run `harness daemon stop`."
            findings.append(Finding("devices", "warning", message))
        findings = findings or [Finding("settings", "ok", str(services.settings.path))]
        findings.append(await _model(services, loaded.settings, env))
        findings += await asyncio.to_thread(_sandbox, loaded.settings, services.home.path, env)
        findings.append(await asyncio.to_thread(_resources, loaded.settings))
    findings.append(await asyncio.to_thread(_storage, services.home.state))
    findings.append(await asyncio.to_thread(_checkpoints, services.checkpoints))
    findings.append(await asyncio.to_thread(_search, env))
    return Diagnosis(findings)


async def _model(services: Services, settings: Settings, env: Mapping[str, str]) -> Finding:
    try:
        model = services.default_model(settings, env)
        if not model:
            raise no_model()
        provider = provider_of(model, settings)
        key = services.key(provider, env)
        offered = await services.providers.list_models(
            provider, settings, key.value if key else None, services.provider_env(env)
        )
    except HarnessError as error:
        # A server with no list of models can still be a working one.
        return Finding("model", "warning" if error.kind == "bad_request" else "error", error.message)
    if offered and not provider.deployments and model not in [each.model for each in offered]:
        return Finding("model", "warning", f"{provider.address} does not list {model}. See `harness models`.")
    return Finding("model", "ok", f"{model} at {provider.address}")


def _sandbox(settings: Settings, home: Path, env: Mapping[str, str]) -> list[Finding]:
    if problem := no_sandbox(settings):
        message = f"None, so commands that can change something ask first: {problem}."
        return [Finding("sandbox", "warning", message)]
    missing = (Finding("sandbox", "warning", part) for part in sandbox.missing_parts(home, Path.home(), env))
    return [Finding("sandbox", "ok", "bubblewrap" if sys.platform == "linux" else "Seatbelt"), *missing]


def _resources(settings: Settings) -> Finding:
    if not machine.CAN_MEASURE:
        message = "This system has no /proc, so a command's memory and processes have no limit."
        return Finding("resources", "warning", message)
    found = limits.resolve(settings.resources)
    message = f"{found.memory_mb.value:,} MB and {found.processes.value:,} processes for each command"
    if not os.path.exists("/proc/thread-self/io"):
        message += ". The kernel does not count writes, so files in a memory-backed folder are not counted."
    elif not no_sandbox(settings) and not shared_memory.can_cap():
        message += ". This bubblewrap cannot cap /dev/shm, so its files can take half the memory. Upgrade it."
    return Finding("resources", "warning" if message.endswith(".") else "ok", message)


def _storage(state: Path) -> Finding:
    free = shutil.disk_usage(state).free
    if free < LOW_DISK:
        return Finding("storage", "error", f"Only {free // MIB} MiB are free for {state}. Free some space.")
    return Finding("storage", "ok", f"{free // MIB:,} MiB free for {state}")


def _checkpoints(checkpoints: Checkpoints) -> Finding:
    try:
        used, budget = checkpoints.used_bytes(), checkpoints.max_bytes
    except CheckpointError as error:
        return Finding("undo", "error", str(error))
    message = f"Checkpoints take {used / 1e6:,.0f} MB of their budget of {budget / 1e6:,.0f} MB"
    if used > budget * NEARLY_FULL:
        return Finding("undo", "warning", f"{message}, past which old copies are let go. {RAISE_BUDGET}.")
    return Finding("undo", "ok", message)


def _search(env: Mapping[str, str]) -> Finding:
    if program := ripgrep.find(env.get("PATH", "")):
        return Finding("search", "ok", f"ripgrep at {program}")
    return Finding("search", "error", "The search tool needs ripgrep. Install it, or install Harness again.")
