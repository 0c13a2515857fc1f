from pathlib import Path

import pytest

from harness_server.agent import trials

ROOT = Path("/project")


@pytest.mark.parametrize(
    ("command", "outcome", "as_check"),
    [
        ("pytest -q", "passed", "pytest -q"),
        ("cd /project && .venv/bin/python -m pytest 2>&1", "passed", ".venv/bin/python -m pytest"),
        ("ruff check . && npm run test:unit && echo ok", "passed", None),
        ("cd web && npm test", "passed", "cd web && npm test"),
        ("pytest -q 2>&1 | tail -5", "unknown", "pytest -q"),
        ("set -o pipefail; pytest | tail", "passed", None),
        ("make test; echo $?", "unknown", "make test"),
        ("pytest || true", "unknown", None),
        ("mypy; pytest", "unknown", None),
        ("! pytest", "unknown", None),
        ("pytest && grep -c x log", "unknown", None),
        ("sed -i s/a/b/ x.py && pytest", "passed", None),
        ("pytest -k 'a` after every change'", "passed", None),
        ("pytest -k 'a\u200b'", "passed", None),
        ("python demo.py", "passed", None),
        ("pytest /project/tests", "passed", None),
        ("git add -A && git commit -m test", None, None),
        ("pip install pytest", None, None),
        ("rm -r build", None, None),
    ],
)
def test_what_a_status_of_zero_proves_and_which_check_it_suggests(command, outcome, as_check):
    trial = trials.describe(command, ROOT, ROOT, passed=True)
    assert ((trial.run.outcome, trial.as_check) if trial else (None, None)) == (outcome, as_check)


def test_a_check_keeps_the_commands_folder():
    trial = trials.describe("cargo test", ROOT / "my crate", ROOT, passed=False)
    assert (trial.run.outcome, trial.as_check) == ("failed", "cd 'my crate' && cargo test")
