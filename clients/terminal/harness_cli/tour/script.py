"""The tour's sample project, and the replies of its scripted model."""

from dataclasses import dataclass, field

TASK = "fix the failing test"
TEST = "python3 -m unittest -q"
DELETE = "rm -r receipts"

PROJECT = {
    "prices.py": '''def discounted(price, percent):
    """The price after taking off a percentage."""
    return price - percent
''',
    "test_prices.py": """import unittest

from prices import discounted


class Discounts(unittest.TestCase):
    def test_a_quarter_off(self):
        self.assertEqual(discounted(80, 25), 60)
""",
    "receipts/march.txt": "The only copy of this month's receipts.\n",
}


@dataclass(frozen=True)
class Reply:
    text: str
    tool: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)


_FIX = {"path": "prices.py", "old_string": "price - percent", "new_string": "price * (100 - percent) / 100"}
_STEPS = [
    Reply("First, the test.", "shell", {"command": TEST}),
    Reply("Now the code. Reading in the project needs no approval.", "read_file", {"path": "prices.py"}),
    Reply("It subtracts the percentage as if it were an amount. Here is a fix.", "edit_file", _FIX),
    Reply(
        "The receipts folder looks unused, so I will delete it. (You may refuse.)",
        "shell",
        {"command": DELETE},
    ),
    Reply("The test again.", "shell", {"command": TEST}),
]


def reply(results: list[str], tasks: int) -> Reply:
    """Picks the model's next reply, from the tool results so far and the number of user messages."""
    if tasks > 1:
        return Reply("That is all of my script. Leave with Ctrl-D, and `harness login` sets up a real model.")
    if len(results) < len(_STEPS):
        return _STEPS[len(results)]
    _, _, edited, deleted, tested = results
    if "\nOK" in tested:
        outcome = "The test passes: `discounted` now takes off a percentage."
    elif _denied(edited):
        outcome = "You refused the edit, so the bug is still there."
    elif _denied(tested):
        outcome = "I made the fix. You refused the last run, so it is not tested."
    else:
        outcome = "The test still fails. Its output is above."
    folder = "You refused the deletion, so the receipts are still there." if _denied(deleted) else ""
    return Reply(f"{outcome} {folder or 'You allowed the deletion, so the receipts are gone.'}")


def _denied(result: str) -> bool:
    return "The user denied" in result
