"""Converts a session's events to ATIF, Harbor's format for trajectories."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from harbor.models import trajectories as atif

from harness_protocol import events as ev
from harness_protocol.values import Usage


def read_events(path: Path) -> list[ev.Event]:
    """Reads the log that `runner.py` saved. A kill may have cut its last line."""
    decoder = msgspec.json.Decoder(ev.Event)
    events = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(msgspec.DecodeError):
            events.append(decoder.decode(line))
    return events


def totals(events: Sequence[ev.Event]) -> tuple[Usage, float | None]:
    """Sums the tokens and cost of every request. The cost is None if any part of it is unknown."""
    paid = (each for each in events if isinstance(each, ev.AssistantMessage | ev.Compacted | ev.Warned))
    requests = [(each.usage, each.cost) for each in paid if each.usage]
    costs = [cost for usage, cost in requests if usage != Usage()]
    cost = None if None in costs else sum(each or 0.0 for each in costs)
    return sum((usage for usage, _ in requests), Usage()), cost


def convert(events: Sequence[ev.Event], version: str) -> atif.Trajectory | None:
    """Returns the first session's trajectory with its subagents' inside, or None if it has no steps."""
    trajectories = []
    for session_id in dict.fromkeys(each.session_id for each in events):
        own = [each for each in events if each.session_id == session_id]
        if steps := _steps(own):
            model = next((each.model for each in own if isinstance(each, ev.SessionCreated)), None)
            agent = atif.Agent(name="harness", version=version, model_name=model)
            trajectories.append(
                atif.Trajectory(session_id=session_id, trajectory_id=session_id, agent=agent, steps=steps)
            )
    if not trajectories:
        return None
    main, *subagents = trajectories
    usage, cost = totals(events)
    main.subagent_trajectories = subagents or None
    main.final_metrics = atif.FinalMetrics(
        total_prompt_tokens=usage.input_tokens,
        total_completion_tokens=usage.output_tokens,
        total_cached_tokens=usage.cache_read_tokens,
        total_cost_usd=cost,
        total_steps=len(main.steps),
    )
    return main


def _steps(events: Sequence[ev.Event]) -> list[atif.Step]:
    steps: list[atif.Step] = []
    # For each call, the results of the step that made it.
    observations: dict[str, atif.Observation] = {}
    subagents: dict[str, list[atif.SubagentTrajectoryRef]] = {}

    def add(event: ev.Event, **fields: Any) -> None:
        steps.append(atif.Step(step_id=len(steps) + 1, timestamp=event.time, **fields))

    for event in events:
        match event:
            case ev.UserMessage():
                add(event, source="user", message=event.text)
            case ev.EnvironmentSent():
                add(event, source="system", message=event.text)
            case ev.FilesAttached():
                files = (f"{each.path}:\n{each.text}" for each in event.attachments)
                add(event, source="system", message="\n\n".join(files))
            case ev.Nudge():
                add(event, source="system", message=event.message)
            case ev.Compacted():
                add(event, source="system", message=event.summary or "Old tool output was dropped.")
            case ev.AssistantMessage():
                metrics = atif.Metrics(
                    prompt_tokens=event.usage.input_tokens,
                    completion_tokens=event.usage.output_tokens,
                    cached_tokens=event.usage.cache_read_tokens,
                    cost_usd=event.cost,
                )
                add(
                    event,
                    source="agent",
                    message=event.text,
                    model_name=event.model,
                    reasoning_content=event.thinking or None,
                    metrics=metrics,
                )
            case ev.ToolCall():
                if event.by_daemon or not steps or steps[-1].source != "agent":
                    add(event, source="agent", message="", llm_call_count=0)
                step = steps[-1]
                call = atif.ToolCall(
                    tool_call_id=event.call_id, function_name=event.tool, arguments=event.arguments
                )
                step.tool_calls = [*(step.tool_calls or ()), call]
                step.observation = step.observation or atif.Observation(results=[])
                observations[event.call_id] = step.observation
            case ev.ToolStarted() if event.child_id:
                subagents[event.call_id] = [atif.SubagentTrajectoryRef(trajectory_id=event.child_id)]
            case ev.ToolResult():
                result = atif.ObservationResult(
                    source_call_id=event.call_id,
                    content=event.output,
                    subagent_trajectory_ref=subagents.get(event.call_id),
                    extra={"status": event.status},
                )
                observations[event.call_id].results.append(result)
    return steps
