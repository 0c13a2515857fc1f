"""Hints for the flags and commands of Claude Code and Codex that Harness spells differently, or lacks."""


def _table(rows: dict[str, str]) -> dict[str, str]:
    return {name: hint for names, hint in rows.items() for name in names.split()}


_RUN = 'For one answer with no chat, use `harness run "TASK"`.'
_RULES = "Put rules under [permissions] in config.toml; `harness permissions` shows those in force."
_INSTRUCTIONS = "Put standing instructions in AGENTS.md; `harness instructions` shows what is read."
_SETTINGS = "Use `harness config set KEY VALUE`, or set HARNESS_HOME for a separate set of settings."
_PLUGINS = "Harness has no plugins. It takes skills, hooks and MCP servers: see `harness skills`."
_UPDATE = "Upgrade Harness with the tool that installed it, such as uv or pipx."
_LOGOUT = "Use `harness login PROVIDER --forget`."

FLAGS = _table(
    {
        "-p": f"{_RUN} There are no profiles: use --model and --mode.",
        "--print": _RUN,
        "--json --output-format --include-partial-messages": "Use `harness run --json`.",
        "--input-format": "From a program, use the Python API or `harness acp`.",
        "--json-schema --output-schema --schema": "Use `harness run --schema FILE`.",
        "-o --output-last-message": "`harness run` prints only the answer on stdout: add `> FILE`.",
        "--permission-mode -s --sandbox -a --ask-for-approval": (
            "Use --mode, with read-only, plan, ask, sandbox-edit or full-access."
        ),
        "--full-auto": "Use `--mode sandbox-edit`.",
        "--dangerously-skip-permissions --allow-dangerously-skip-permissions --yolo "
        "--dangerously-bypass-approvals-and-sandbox": "Use `--mode full-access`.",
        "--allowedTools --allowed-tools --disallowedTools --disallowed-tools": _RULES,
        "--tools": "Use `harness run --tools A,B`.",
        "--system-prompt --system-prompt-file --append-system-prompt --append-system-prompt-file": (
            _INSTRUCTIONS
        ),
        "-C --cd": "Use `--folder PATH`.",
        "-i --image": "Name the image's path in the task, or use `harness run --image FILE`.",
        "--config --settings --setting-sources --profile --enable --disable": _SETTINGS,
        "--mcp-config --strict-mcp-config": "Use `harness mcp add`, or the project's .mcp.json.",
        "--max-turns": "Use `harness config set limits.steps N`.",
        "--max-budget-usd": "Use `harness config set limits.cost DOLLARS`.",
        "--oss --local-provider": "`harness login` sets up Ollama, llama.cpp or another local server.",
        "--search": "There is no web search, only fetch. `harness mcp add` can add one.",
        "--agent --agents": "Roles for subagents are files in .claude/agents.",
        "--plugin-dir": _PLUGINS,
        "--fork-session": "Use `harness sessions fork ID`, or /fork in the chat.",
        "--session-id --session": "Use `harness --resume ID`, or `harness run --session ID`.",
        "-c --continue -r --resume": "Use `harness --continue`, or `harness run --session ID`.",
        "--last": "Use `harness --continue`.",
        "-n --name": "Use /rename TITLE in the chat.",
        "--verbose --debug": "`harness trace` shows a session's steps, and `harness doctor` the set-up.",
        "--skip-git-repo-check": "Leave it out: Harness works in any folder.",
        "--no-alt-screen": "Leave it out: the chat always keeps your scrollback.",
        "--ide": "Use the VS Code extension, or `harness acp` for other editors.",
        "-m": "Use --model.",
        "-w": "Use --worktree.",
        "-v -V": "Use --version.",
    }
)

COMMANDS = _table(
    {
        "exec e": "Did you mean `harness run`?",
        "resume continue": "Use `harness --resume` for a list, or `harness --continue` for the last.",
        "fork": "Did you mean `harness sessions fork ID`?",
        "help": "Did you mean `harness --help`?",
        "version": "Did you mean `harness --version`?",
        "chat": "`harness` alone opens the chat.",
        "init": "Use /init in the chat.",
        "status": "Use `harness daemon status`, `harness sessions`, or /status in the chat.",
        "auth setup-token": "Did you mean `harness login`?",
        "logout": _LOGOUT,
        "update upgrade install": _UPDATE,
        "plugin plugins": _PLUGINS,
        "apply": "Changes are made in place. For a worktree's, use `harness worktree accept`.",
        "app-server mcp-server": "Programs use `harness acp`, or the daemon's own protocol.",
        "features": "Did you mean `harness config`?",
        "sandbox execpolicy": "Did you mean `harness permissions`?",
    }
)

SLASH_COMMANDS = _table(
    {
        "reset": "Use /clear.",
        "continue": "Use /resume for another session, or /go for a paused turn.",
        "branch": "Use /fork.",
        "checkpoint": "Use /rewind.",
        "approvals sandbox": "Use /mode, or Shift-Tab.",
        "allowed-tools": "Use /permissions.",
        "mention": "Type @ and the file's name.",
        "ps tasks bashes stop": "Use /jobs.",
        "todos": "Use /plan.",
        "stats": "Use /usage.",
        "agent subagents": "Use /agents.",
        "fast": "Use /effort or /model.",
        "btw side": "Use /fork to ask in a copy of this session.",
        "login": "Run `harness login` in a shell.",
        "logout": _LOGOUT,
        "doctor debug-config": "Run `harness doctor` in a shell.",
        "hooks": "Run `harness hooks` in a shell.",
        "plugin plugins apps": _PLUGINS,
        "output-style personality": _INSTRUCTIONS,
        "security-review": "Use /review.",
        "terminal-setup": "None is needed. If your terminal does not report Shift-Enter, use Ctrl-J.",
        "vim keybindings keymap": "The keys are fixed: see /help. Ctrl-G opens the message in your editor.",
        "theme statusline": "The chat uses your terminal's colours, and its footer is fixed.",
        "ide": FLAGS["--ide"],
        "remote-control mobile": "Run `harness web` or `harness pair` in a shell.",
        "experimental": "Use /config.",
        "upgrade": _UPDATE,
    }
)
