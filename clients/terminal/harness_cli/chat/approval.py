"""The chat's approval prompt: pages through the preview, and maps keys to answers."""

import re
import shutil
import time
from dataclasses import dataclass, field
from itertools import accumulate

from harness import Answer
from harness import events as ev
from harness.formatting import escape_invisible, offered_rule
from harness_cli.chat import diffs
from harness_cli.chat.paint import paint, width
from harness_cli.output.preview import format_heading, format_reason

# A key answers only if the prompt has been shown, and the keyboard idle, for this many seconds before it,
QUIET_BEFORE = 0.5
# and no other key follows within this. Anything else is the start of a message.
QUIET_AFTER = 0.3
_STYLE = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class PendingApproval:
    request: ev.ApprovalRequested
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
            for line in escape_invisible(preview.text).expandtabs(4).split("\n"):
                pieces = [line[start : start + size] for start in range(0, len(line) or 1, size)]
                self.unseen += [
                    paint("  ╎ " if n else "  │ ", "yellow") + paint(piece) for n, piece in enumerate(pieces)
                ]
        heading = paint(format_heading(self.request), "bold", "yellow")
        return [heading, paint(format_reason(self.request), "yellow"), *self.next_page()]

    def next_page(self, *, rest: bool = False) -> list[str]:
        room = max(10, shutil.get_terminal_size().lines - 12)
        # A long line takes several rows.
        rows = accumulate(1 + len(_STYLE.sub("", line)) // (width() + 2) for line in self.unseen[:room])
        size = len(self.unseen) if rest else max(1, sum(used <= room for used in rows))
        page, self.unseen = self.unseen[:size], self.unseen[size:]
        self.shown_at = time.monotonic()
        return page

    def answer_for(self, key: str) -> Answer | None:
        """Maps a key to an answer. Only a denial is possible until the whole preview has been shown."""
        answers = {"n": Answer(False)} if self.unseen else {"n": Answer(False), "y": Answer(True)}
        for number, choice in enumerate(() if self.unseen else self.request.choices or (), 1):
            answers[str(number)] = Answer(True, text=choice)
        if not self.unseen and offered_rule(self.request):
            answers |= {"2": Answer(True, scope="session"), "3": Answer(True, scope="project")}
        return answers.get(key.lower())

    def answer_from_text(self, text: str) -> Answer:
        is_question = self.request.choices is not None
        return Answer(True, text=text or None) if is_question else Answer(False, text or None)

    def prompt_lines(self, *, typing: bool) -> list[str]:
        if self.answered:
            return []
        choices = self.request.choices
        if self.entering_text:
            prompt = (
                "Why not, or what instead? Enter denies" if choices is None else "Your answer? Enter sends it"
            )
            return [paint(f"{prompt}; Esc goes back.", "yellow")]
        if self.unseen:
            title, keys = f"{len(self.unseen):,} more lines", [("space", "next page"), ("end", "all of them")]
        elif choices is not None:
            title = "Your answer?"
            keys = [(str(n), escape_invisible(choice)) for n, choice in enumerate(choices, 1)]
        else:
            title, keys = "Allow?", [("y", "yes, once")]
            if rule := offered_rule(self.request):
                keys += [
                    ("2", f"always in this session: {escape_invisible(rule)}"),
                    ("3", f"always in this project: {escape_invisible(rule)}"),
                ]
        if choices is None:
            keys += [("n", "no"), ("r", "no, and say why")]
        else:
            keys += [("r", "write your own"), ("n", "do not answer")]
        if typing:
            title += " (send or clear your text to answer)"
        rows = [f"  {paint(key, 'bold')}  {paint(label)}" for key, label in keys]
        return [paint(title, "bold", "yellow"), *rows]
