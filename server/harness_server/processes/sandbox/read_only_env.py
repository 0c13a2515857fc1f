"""Chooses the variables of a command in the read-only sandbox, where `env` runs without asking."""

import re
from collections.abc import Iterator, Mapping

from harness_server.common.regex import lazy_regex
from harness_server.common.variables import HARMLESS
from harness_server.processes.sandbox import installs, toolchain
from harness_server.redaction import Redactor, classify, placeholders

# The settings without which a build or a query would give another answer.
_TOOL_SETTINGS = lazy_regex(
    r"(PYTHON|PYTEST_|MYPY|RUFF_|PIP_|UV_|POETRY_|CONDA_|PYENV_|NODE_|NPM_CONFIG_|YARN_|COREPACK_|VOLTA_|CARGO_"
    r"|RUST|CGO_|JAVA_|JDK_|MAVEN_|GRADLE_|BUNDLE_|RBENV_|RUBY|DOTNET_|ASDF_|MISE_|NIX_|CMAKE_|PKG_CONFIG_)\w*"
    r"|GO(FLAGS|OS|ARCH|WORK|ENV|TOOLCHAIN|EXPERIMENT|111MODULE)|(C|CXX|CPP|LD|MAKE)FLAGS|CC|CXX|CLASSPATH|CI"
    r"|GIT_(DIR|WORK_TREE|EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))|SDKROOT|DEVELOPER_DIR|LOCALE_ARCHIVE"
    r"|SSL_CERT_(FILE|DIR)|DJANGO_SETTINGS_MODULE|RAILS_ENV",
    re.IGNORECASE,
)
_PATHS = {*toolchain.VARIABLES, *installs.VARIABLES}


def variables(env: Mapping[str, str], command: str, redactor: Redactor) -> dict[str, str]:
    """Keeps tools' settings and the variables that the command names, with placeholders for secrets."""
    left_out = set(withheld(env, command))
    return {name: _shown(name, value, redactor) for name, value in env.items() if name not in left_out}


def withheld(env: Mapping[str, str], command: str) -> Iterator[str]:
    # A command that names a variable could print it unasked anyway, as `echo $NAME` does.
    named = _PATHS.union(re.findall(r"\w+", command))
    return (n for n in env if not (n in named or HARMLESS.fullmatch(n) or _TOOL_SETTINGS.fullmatch(n)))


def _shown(name: str, value: str, redactor: Redactor) -> str:
    if HARMLESS.fullmatch(name):
        return value
    is_secret = any(classify.secrets_in_env({name: value})) or redactor.redact(value) != value
    return placeholders.for_name(name) if is_secret else value
