"""Reports the version that a user wrote in place of a proposed edit, to the model and to clients."""

from pathlib import Path

from msgspec import Struct

from harness_server.common.text import decode
from harness_server.project_secrets.finding import holds_secrets
from harness_server.tools.files import diffs
from harness_server.tools.tool import Context

# The most characters of diff that one call gives the model, over all its files.
MAX_DIFF = 20_000


class UserEdit(Struct, frozen=True):
    """One file that the user changed before allowing the call."""

    path: Path
    name: str
    proposed: bytes
    written: bytes

    def report(self, ctx: Context) -> tuple[str, bytes]:
        """Returns the note for the model, and the content that the model then takes the file to have."""
        name, path = self.name, self.path
        note = f"The user changed your edit of {name} before allowing it. Keep their changes."
        if ctx.may_show(path) and not holds_secrets(str(path)):
            diff = diffs.unified(
                name, decode(self.proposed), decode(self.written), ctx.redactor, by_user=True
            )
            if len(diff) <= MAX_DIFF // len(ctx.edited):
                return f"{note} From your version to what was written:\n{diff}", self.written
        return f"{note} Read it before you change it again.", self.proposed

    def diff(self, old: str | None, ctx: Context, old_name: str | None = None) -> str:
        """Returns the clients' diff from the text `old` to what was written. A patch gives `old_name`."""
        # The redactor learns a new value in a file such as `.env` only once it is on disk.
        if holds_secrets(str(self.path)):
            return ""
        new_name = self.name if old_name else None
        return diffs.unified(
            old_name or self.name, old, decode(self.written), ctx.redactor, new_name, by_user=True
        )
