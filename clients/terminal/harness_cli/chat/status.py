"""The chat's live lines: work in progress above the input, and the footer below it."""

import os
import shutil
import time
from dataclasses import dataclass, field

from prompt_toolkit.utils import get_cwidth

from harness import Job, SessionInfo
from harness.formatting import format_cost, shorten
from harness.job_commands import format_age, format_ports
from harness_cli.chat.paint import format_duration, paint, paint_lines, truncate, width
from harness_cli.chat.transcript import Transcript
from harness_protocol.results import ContextUse
from harness_protocol.values import Actor

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODE_COLOURS = {"plan": "cyan", "full-access": "red"}
LIVE_OUTPUT = 4
MAX_WAITING = 3
MAX_JOBS = 3
# A streaming block longer than this is shown as plain text, since it is rendered again on every frame.
MAX_LIVE_MARKDOWN = 4000


def live_rows(transcript: Transcript) -> list[str]:
    now, room = time.time(), max(3, shutil.get_terminal_size().lines - 12)
    spinner, rows = paint(_SPINNER[int(now * 10) % len(_SPINNER)], "cyan"), []
    reply = transcript.reply
    if reply and (text := reply.text[reply.printed :].strip("\n")):
        from harness_cli.chat import markdown

        shown = (
            markdown.render(text, width())
            if len(text) < MAX_LIVE_MARKDOWN
            else paint_lines(text[-MAX_LIVE_MARKDOWN:])
        )
        rows += ["", *shown[-room:]]
    for running in transcript.running.values():
        elapsed = format_duration(max(0, now - running.began))
        rows.append(
            f"{spinner} {truncate(running.label, width() - len(elapsed) - 4)}  {paint(elapsed, 'dim')}"
        )
        rows += _tail(running.output, LIVE_OUTPUT)
    if transcript.activity:
        for number, step in enumerate(plan := transcript.model.plan, 1):
            if step.status == "active":
                rows += ["", paint(truncate(f"▸ step {number} of {len(plan)}: {step.text}", width()), "cyan")]
        what, since = transcript.activity
        if transcript.retry_at and transcript.retry_at > now:
            what = f"trying again in {transcript.retry_at - now:.0f}s"
        elif reply and reply.thinking and not reply.text:
            what = "thinking"
        elapsed = format_duration(max(0, now - since))
        rows += ["", f"{spinner} " + paint(f"{what} · {elapsed} · esc interrupts", "dim")]
    waiting = list(transcript.model.queued.values())
    for message in waiting[-MAX_WAITING:]:
        kind = "steering" if message.delivery == "steer" else "queued"
        rows.append(paint(truncate(f"↳ {kind}: {message.text}", width()), "dim"))
    if waiting:
        earlier = f"{len(waiting) - MAX_WAITING} more are queued. " if len(waiting) > MAX_WAITING else ""
        rows.append(paint(f"  {earlier}↑ takes your last one back", "dim"))
    return rows


def _tail(text: str, count: int) -> list[str]:
    recent = text[-20_000:].rstrip().split("\n")[-count:] if text.strip() else []
    return [paint("  " + truncate(line.rpartition("\r")[2], width() - 2), "dim") for line in recent]


@dataclass
class Footer:
    info: SessionInfo | None = None
    branch: str | None = None
    context: ContextUse | None = None
    others: list[Actor] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    may_preview: bool = False
    # Whether the turn waits for a plan, as after `/plan TASK` in any mode.
    planning: bool = False
    offline: bool = False
    # A message that briefly replaces the footer, and when it expires.
    hint: tuple[str, float] = "", 0.0

    def show_hint(self, hint: str, seconds: float = 2) -> None:
        self.hint = hint, time.monotonic() + seconds

    def rows(self) -> list[str]:
        if self.hint[1] > time.monotonic():
            return [paint(f"  {self.hint[0]}", "yellow")]
        if self.offline:
            return [paint("  The daemon is away. A message starts it.", "yellow")]
        if not (info := self.info):
            return []
        place = os.path.basename(info.folder or "") or info.folder or "no folder"
        branch = "worktree" if info.worktree else self.branch
        place += f" +{len(info.added_folders)}" if info.added_folders else ""
        parts = [
            f"{place} ({branch})" if branch else place,
            info.model,
            "plan" if self.planning else info.mode,
        ]
        if self.context and self.context.window:
            parts.append(f"context {self.context.total / self.context.window:.0%}")
        elif self.context:
            parts.append(f"context {self.context.total / 1000:.1f}k")
        parts.append("$?" if info.cost is None else format_cost(info.cost))
        if self.others:
            parts.append("with " + ", ".join(actor.client for actor in self.others))
        rows: list[list[str]] = [[]]
        for part in (truncate(part, width() - 2) for part in parts):
            if rows[-1] and get_cwidth(" · ".join([*rows[-1], part])) > width() - 2:
                rows.append([])
            rows[-1].append(part)
        return [
            "  " + paint(" · ", "dim").join(paint(part, _MODE_COLOURS.get(part, "dim")) for part in row)
            for row in rows
        ] + self.job_rows()

    def job_rows(self) -> list[str]:
        """A row for each running job. If there are too many, the latest that listen on a port are shown."""
        jobs = [job for job in self.jobs if job.state == "running"]
        shown = sorted(jobs, key=lambda job: bool(job.ports))[-MAX_JOBS:]
        rows = [_job_row(job, self.may_preview) for job in jobs if job in shown]
        return rows + (
            [paint(f"  {len(jobs) - MAX_JOBS} more: /jobs", "dim")] if len(jobs) > MAX_JOBS else []
        )


def _job_row(job: Job, may_preview: bool) -> str:
    start, facts = f"  job {job.number}: ", f" · {format_age(job)}"
    if job.ports:
        facts += f" · {truncate(format_ports(job), 24)}"
        facts += f" · /jobs open {job.number}" if may_preview else ""
    command = truncate(shorten(job.command), max(8, min(60, width() - len(start + facts))))
    return paint(truncate(start + command + facts, width()), "dim")
