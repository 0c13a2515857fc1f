"""What Harness aims for. Each target is a figure, or a ratio of two from one run, and its upper bound."""

SHELL, READ, MEMORY = "Shell step, ms", "File-read step, ms", "Memory with 200 sessions, MiB"
WRITING = "Shell step that writes, ms"
ANSWER, COLD = "One answer, ms", "Cold start to first request, ms"


def ours(figure):
    return figure, "harness"


def by_size(figure, large="80,000 files", small="8,000 files"):
    return ours(f"{figure}, {large}, ms"), ours(f"{figure}, {small}, ms")


TARGETS = [
    *(
        (
            f"`search` with no match / bare ripgrep, {tree}",
            ours(f"`search` with no match, {tree}, ms"),
            ours(f"Bare ripgrep, {tree}, ms"),
            1.5,
        )
        for tree in ("80,000 files", "Linux")
    ),
    *(
        (f"{figure}, {large} / {small}", *by_size(figure, large, small), bound)
        for large, small in (
            ("80,000 files", "8,000 files"),
            ("21,000 folders", "2,100 folders"),
            ("Linux", "8,000 files"),
        )
        for figure, bound in (("First sandboxed command that writes", 2), ("A later sandboxed one", 1.5))
    ),
    *(
        (figure, ours(figure), None, 0.5)
        for tree in ("21,000 folders", "Linux")
        for case in ("", ", 5 sessions", ", too few watches")
        for figure in [f"Idle CPU, {tree}{case}, % of a core"]
    ),
    *(
        (f"{figure}, 80,000 files / 8,000 files", *by_size(figure), 2)
        for figure in (
            "`@` completion, first keystroke",
            "`@` completion, a later one",
            "`@` completion, the slowest",
            "First `list_files`",
            "A later `list_files`",
            "New session to first request",
        )
    ),
    ("Shell step / pi's", ours(SHELL), (SHELL, "pi"), 0.5),
    ("File-read step / pi's", ours(READ), (READ, "pi"), 0.5),
    ("Shell step / a bare `bash -c`", ours(SHELL), ours("A bare `bash -c`, ms"), 4),
    ("Sandboxed shell step / pi's, with no sandbox", (SHELL, "harness-sandboxed"), (SHELL, "pi"), 1),
    ("Sandboxed shell step / Codex's", (SHELL, "harness-sandboxed"), (SHELL, "codex-sandboxed"), 0.25),
    # The harder case: only for a command that may write does Harness take a checkpoint and sync its log.
    ("Shell step that writes / pi's", ours(WRITING), (WRITING, "pi"), 0.5),
    ("The same, sandboxed / Codex's", (WRITING, "harness-sandboxed"), (WRITING, "codex-sandboxed"), 0.25),
    ("Step 500 / step 10", ours("Shell step 500, ms"), ours("Shell step 10, ms"), 1.1),
    ("One answer / `codex exec`", ours(ANSWER), (ANSWER, "codex"), 1),
    ("Cold start / pi's", ours(COLD), (COLD, "pi"), 0.8),
    ("Memory with 200 sessions, MiB", ours(MEMORY), None, 65),
    ("Memory with 200 sessions / Codex's", ours(MEMORY), (MEMORY, "codex"), 0.5),
    ("Prompt and tools, bytes", ours("System prompt and tool schemas, bytes"), None, 10_000),
    ("A delta reaching 10 clients, p99, ms", ours("A delta reaching 10 clients, p99, ms"), None, 5),
    ("Clients of 100 that lost text", ours("Clients of 100 that lost text"), None, 0),
    ("Memory added by 200 MB of output, MiB", ours("Memory added by 200 MB of output, MiB"), None, 30),
    (
        "p99 step beside it / without",
        ours("A step beside 200 MB outputs, p99, ms"),
        ours("A step in a quiet daemon, p99, ms"),
        2,
    ),
    (
        "Opening 100,000 events / 10,000",
        ours("Opening a session of 100,000 events, ms"),
        ours("Opening a session of 10,000 events, ms"),
        2,
    ),
    (
        "Listing 10,000 sessions / 1,000, first page",
        ours("Listing 10,000 sessions, ms"),
        ours("Listing 1,000 sessions, ms"),
        2,
    ),
    ("First edit, 80,000 files, ms", ours("First edit, 80,000 files, ms"), None, 150),
    ("A later untraced write, 80,000 files / 8,000 files", *by_size("A later untraced one"), 1.5),
    *(
        (f"{tool}, tracked / untracked", ours(f"{tool}, tracked, ms"), ours(f"{tool}, untracked, ms"), 1.3)
        for tool in ("npm install", "A compile")
    ),
]


def rows(medians):
    for name, top, bottom, bound in TARGETS:
        if top in medians and (bottom is None or bottom in medians):
            value = medians[top] / (medians[bottom] if bottom else 1)
            yield name, f"{value:,.2f}", f"{bound:,}", "met" if value <= bound else "missed"
