"""A project for tests of the permission decision."""

from harness_server.permissions.access import Command
from harness_server.permissions.decide import decide
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule

FILES = (
    "notes.txt .ssh/id_ed25519 other/a.txt p/README.md p/.env p/.env.example p/.git/config p/src/a.py "
    "p/src/b.py p/docs/guide.md p/keys/server.pem p/private/plan.txt p/traps/-oa.txt"
)


class Project:
    """A user's home, with a project in `p`. Commands are only judged here, never run."""

    def __init__(self, home):
        self.home, self.root = home, home / "p"
        for name in FILES.split():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).touch()
        (self.root / "innocent.txt").symlink_to(".env")
        (self.root / "elsewhere").symlink_to(home / "other")

    def policy(self, mode="ask", allow=(), ask=(), deny=(), **more):
        texts = {"allow": allow, "ask": ask, "deny": deny}
        rules = tuple(Rule(action, text, "your settings") for action in texts for text in texts[action])
        state = self.home / ".harness/state"
        return Policy(
            mode, self.root, state.parent, state, state / "spill/me", rules=rules, user_home=self.home, **more
        )

    def judge(self, text, mode="ask", sandbox=True, **more):
        return decide(Command(text, self.root, sandbox), self.policy(mode, **more), "shell")
