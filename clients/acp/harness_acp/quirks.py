"""What particular editors do where ACP leaves them a choice, by their `clientInfo.name`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quirks:
    # It shows a call's content, and each permission option under its own name. Others may show only the
    # title, label an option by its kind, and bind one key to each kind.
    shows_every_option: bool = False
    # It shows updates whether or not it has a prompt open.
    shows_unprompted_updates: bool = False
    # It drops the updates that come while it has no prompt open, and never draws a user's message.
    needs_open_prompt: bool = False
    # A permission request stays up, and hides later ones, until it is answered or the prompt ends.
    keeps_cancelled_requests: bool = False
    # It reloads a buffer that has no unsaved changes when the file changes.
    reloads_buffers: bool = False
    # It can list and load sessions only from a chat that has started one.
    starts_before_loading: bool = False


_KNOWN = {
    "zed": Quirks(shows_every_option=True, shows_unprompted_updates=True, reloads_buffers=True),
    "CodeCompanion.nvim": Quirks(
        needs_open_prompt=True, keeps_cancelled_requests=True, starts_before_loading=True
    ),
}


def quirks_of(editor_name: str) -> Quirks:
    return _KNOWN.get(editor_name, Quirks())
