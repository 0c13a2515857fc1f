"""What the model is told about each permission mode. Each text holds with or without a sandbox."""

MODE_DESCRIPTIONS = {
    "read-only": (
        "You may read, but not change anything. Where there is a sandbox, any command runs, "
        "with no network and nothing writable but a throwaway $TMPDIR."
    ),
    "plan": (
        "You may read, and run commands that change nothing. Answer a question as usual. For a change, study "
        "the code, then call the plan tool with a few concrete steps, each with the files that it writes "
        "and, where a command can prove it, a check. Once the user accepts the plan, carry it out."
    ),
    "ask": "Edits, and commands that can change something, wait for the user's approval.",
    "sandbox-edit": "Edits in the project and most commands need no approval.",
    "full-access": "Edits and commands need no approval.",
}
