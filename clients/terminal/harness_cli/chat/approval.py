"""The chat's approval prompt: pages through the preview, and lists the answers."""

import re
import shutil
import time
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import cast, get_args

from harness import Answer
from harness import events as ev
from harness.formatting import escape_invisible, escape_preview, escape_prose, offered_rule, scope_label
from harness_cli.chat import diffs
from harness_cli.chat.paint import paint, width
from harness_cli.chat.wrapping import wrap
from harness_cli.output.preview import format_heading, format_reason
from harness_protocol.values import Mode, Scope

# A key answers only if the prompt has been shown, and the keyboard idle, for this many seconds before it,
QUIET_BEFORE = 0.5
# and no other key follows within this. Anything else is the start of a message.
QUIET_AFTER = 0.3
_STYLE = re.compile(r"\x1b\[[\d;]*m")


@dataclass(frozen=True)
class Option:
    # The characters that choose it.
    keys: str
    label: str
    # None if the user is to write the answer.
    answer: Answer | None


@dataclass
class PendingApproval:
    request: ev.ApprovalRequested
    is_owner: bool = True
    # The session's mode, which a plain yes to a plan keeps unless it is `plan`.
    mode: str = "ask"
    # The option that the arrows have marked, and whether a key is about to choose one.
    position: int = 0
    choosing: bool = False
    unseen: list[str] = field(default_factory=list)
    shown_at: float = 0.0
    entering_text: bool = False
    answered: bool = False

    def first_page(self) -> list[str]:
        preview = self.request.preview
        if preview.kind == "diff":
            self.unseen = diffs.render(preview.text, names=not preview.path)
        else:
            # Every line gets a bar, so that none can be mistaken for Harness's own output.
            size = width() - 4
            for line in escape_preview(self.request).expandtabs(4).split("\n"):
                pieces = [line[start : start + size] for start in range(0, len(line) or 1, size)]
                self.unseen += [
                    paint("  ╎ " if n else "  │ ", "yellow") + paint(piece) for n, piece in enumerate(pieces)
                ]
        heading = paint(format_heading(self.request), "bold", "yellow")
        return [*wrap([heading, paint(format_reason(self.request), "yellow")]), *self.next_page()]

    def next_page(self, *, rest: bool = False) -> list[str]:
        room = max(10, shutil.get_terminal_size().lines - 12)
        # A long line takes several rows.
        rows = accumulate(1 + len(_STYLE.sub("", line)) // (width() + 2) for line in self.unseen[:room])
        size = len(self.unseen) if rest else max(1, sum(used <= room for used in rows))
        page, self.unseen = self.unseen[:size], self.unseen[size:]
        self.shown_at = time.monotonic()
        return page

    @property
    def options(self) -> list[Option]:
        """The answers on offer. Only a denial is possible until the whole preview has been shown."""
        request = self.request
        if request.choices is not None:
            choices = enumerate(() if self.unseen else request.choices, 1)
            return [
                *(Option(str(n), choice, Answer(True, text=choice)) for n, choice in choices),
                Option("r", "write your own", None),
                Option("n", "do not answer", Answer(False)),
            ]
        why = Option("r", "no, and say why", None)
        if self.unseen:
            return [Option("n", "no", Answer(False)), why]
        modes = [
            Option("", f"yes, and carry it out in {mode}", Answer(True, mode=cast(Mode, mode)))
            for mode in (request.modes if self.is_owner else ())
        ]
        plain = "ask before changes" if self.mode in ("ask", "plan") else f"stay in {self.mode}"
        once = Option("y", f"yes, and {plain}" if modes else "yes, once", Answer(True))
        lasting = [
            Option("", f"always {scope_label(scope)}: {rule}", Answer(True, scope=scope))
            for scope in get_args(Scope)
            if self.is_owner and (rule := offered_rule(request, scope))
        ]
        # In other agents 3 is no, so that habit must not allow something for a whole project.
        ordered = [*modes, once, *lasting[:1], Option("n", "no", Answer(False)), *lasting[1:]]
        return [*(replace(each, keys=f"{n}{each.keys}") for n, each in enumerate(ordered, 1)), why]

    def option_for(self, key: str) -> Option | None:
        return next((each for each in self.options if key.lower() in each.keys), None)

    def move(self, steps: int) -> None:
        # It does not wrap, or Up, Up and Enter from a habit of history would land on a lasting grant.
        self.position = max(0, min(self.position + steps, len(self.options) - 1))

    def answer_from_text(self, text: str) -> Answer:
        is_question = self.request.choices is not None
        return Answer(True, text=text.strip() or None) if is_question else Answer(False, text or None)

    def prompt_lines(self, *, typed: str) -> list[str]:
        if self.answered:
            return []
        is_question = self.request.choices is not None
        if self.entering_text:
            prompt = (
                "Your answer? Enter sends it" if is_question else "Why not, or what instead? Enter denies"
            )
            return [paint(f"{prompt}; Esc goes back.", "yellow")]
        title = "Your answer?" if is_question else "Accept the plan?" if self.request.modes else "Allow?"
        options, typing = self.options, bool(typed) and not self.choosing
        if self.unseen:
            title = f"{len(self.unseen):,} more lines"
        if typing:
            title += " (send or clear your text to answer)"
        marked = None if self.unseen or typing else options[self.position]
        rows = [_row("space", "next page"), _row("end", "all of them")] if self.unseen else []
        # A question's options are prose, and the others may quote a rule.
        escape = escape_invisible if self.request.choices is None else escape_prose
        for each in options:
            also = f" ({each.keys[1:]})" if each.keys[1:] else ""
            rows.append(_row(each.keys[0], escape(each.label), also, marked=each == marked))
        return wrap([paint(title, "bold", "yellow"), *rows])


def _row(key: str, label: str, also: str = "", *, marked: bool = False) -> str:
    if marked:
        return paint(f"› {key}  {label}", "bold", "cyan") + paint(also, "dim")
    return f"  {paint(key, 'bold')}  {paint(label)}{paint(also, 'dim')}"
