"""What the model is told about each permission mode. Each text holds with or without a sandbox."""

MODE_DESCRIPTIONS = {
    "read-only": (
        "You may read, but not change anything. Where there is a sandbox, any command runs, "
        "with no network and nothing writable but a throwaway $TMPDIR."
    ),
    "ask": "Edits, and commands that can change something, wait for the user's approval.",
    "sandbox-edit": "Edits in the project and most commands need no approval.",
    "full-access": "Edits and commands need no approval.",
}
