"""Environment variables in settings: the `${VAR}` syntax, and the variables that never hold a secret."""

from harness_server.common.regex import lazy_regex

# `${VAR}` or `${VAR:-default}`. The groups are the name and the default.
REFERENCE = lazy_regex(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# As a header's whole value, `${VAR:-}` means that the header is sent only if the variable has a value.
OPTIONAL = lazy_regex(r"\$\{\w+:-\}")
HARMLESS = lazy_regex(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR|XDG_[A-Z_]+|HOSTNAME|DISPLAY|HARNESS_HOME"
    r"|CLAUDE_CONFIG_DIR|CODEX_HOME"
    r"|VIRTUAL_ENV(_PROMPT)?|CONDA_(PREFIX|DEFAULT_ENV|EXE|SHLVL)|PYTHON(PATH|HOME)|PYENV_(ROOT|VERSION)"
    r"|NVM_(DIR|BIN|INC)|NODE_(PATH|ENV)|GO(PATH|ROOT|BIN)|(CARGO|RUSTUP|JAVA|GEM|ANDROID|PNPM)_HOME"
    r"|(LD_LIBRARY|DYLD_LIBRARY|PKG_CONFIG|LIBRARY|GEM)_PATH|(C|MAN|INFO)PATH|SSH_AUTH_SOCK"
    r"|TERM(_PROGRAM(_VERSION)?)?|COLORTERM|LS_COLORS|SHLVL|(OLD)?PWD|_|TMUX(_PANE)?|EDITOR|VISUAL|PAGER"
)
