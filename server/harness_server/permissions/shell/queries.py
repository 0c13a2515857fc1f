"""Recognises commands that only look things up, but that need the read-only sandbox to be sure of it.

Their paths are computed, or they may run the project's own code, as `pip list` does through a `.pth` file.
The sandbox is what makes them safe: these tables only keep a command that means to write from failing in it.
"""

import re
from collections.abc import Sequence

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell import git, read_only
from harness_server.permissions.shell.process_lists import PROCESS_LISTERS
from harness_server.permissions.shell.words import Word

_ANY = r"( .*)?"
_PIP = rf"(list|show|freeze|check|inspect|debug|tree){_ANY}"
_NODE_PACKAGES = (
    rf"(ls|list|ll|la|why|explain|query|root|prefix|bin|pkg get|config get|workspaces (list|info)){_ANY}"
    r"|run(-script)?"
)
_COLLECT = r"(.* )?(--co|--collect-only|--fixtures|--markers)( .*)?"
# For each program, an expression that its space-joined arguments must match.
_QUERIES = {
    "pip": _PIP,
    "python": rf"-m (pip {_PIP}|pytest {_COLLECT}|site|sysconfig|platform|json\.tool( [^ ]+)?|\w+ --version)",
    "pytest": _COLLECT,
    "uv": rf"pip {_PIP}|(tree|python (list|find)|tool list){_ANY}",
    "poetry": rf"(show|check|env (info|list)){_ANY}",
    "conda": rf"(list|info|env list){_ANY}",
    "pyenv": rf"(versions?|which|prefix){_ANY}",
    **dict.fromkeys(("npm", "pnpm", "yarn"), rf"{_NODE_PACKAGES}|-v"),
    "bun": rf"pm ls{_ANY}",
    "node": r"(--check|-c) [^ ]+",
    "tsc": r"-v|(.* )?--(showConfig|listFilesOnly)( .*)?",
    "cargo": rf"(tree|metadata|pkgid|locate-project|verify-project|read-manifest|version|--list|-V){_ANY}",
    "rustc": rf"-V|-vV|(--print|--explain){_ANY}",
    "rustup": rf"(show|which|(toolchain|target|component) list){_ANY}",
    "go": rf"(list|doc|version|mod (graph|why)){_ANY}|env( -json)?( \w+)*",
    "gofmt": r"-[ld]( (?!-w)[^ ]+)*",
    **dict.fromkeys(("javac", "gradle"), r"-v|-version"),
    **dict.fromkeys(("mvn", "mvnw"), r"-v|-version|(-q )?-o (-q )?dependency:(tree|list)( -[^ ]+)*"),
    "javap": r".+",
    "jar": r"(-?tv?f|--list) .+",
    "unzip": r"-[lpZ]1? .+",
    "tar": r"(-?[zjJv]*t[zjJv]*f|--list) .+",
    "gem": rf"(list|which|contents){_ANY}",
    "bundle": rf"(list|show|info){_ANY}",
    "make": r"(-n|--dry-run)( .*)?",
    "bash": r"-n [^ ]+",
    "dpkg": r"-[lLsS]( .*)?",
    "git": rf"(cherry|range-diff|show-branch|check-attr|diff-files|diff-index|var|notes (list|show)){_ANY}"
    r"|symbolic-ref( -[^d][^ ]*)* [^ ]+|submodule|remote show|config \w+\.[^ ]+",
    # A `|` or `>` is fine in a pattern or a comparison.
    "awk": r'''(?!-[fi]|.* -[fi]|.*(system|getline|[|>]\s*"|print[^;}()]*>)).*''',
    "fd": r"(?!(.* )?(-\w*[xX]|--exec)).*",
    "yq": r"(?!(.* )?(-\w*i|--in-?place)).*",
    "printenv": r"\w+( \w+)*",
    "read": r".*",
    **dict.fromkeys((
        "test", "[", "expr", "cloc", "tokei", "scc", "zcat", "zgrep", "zipinfo", "hexdump",
        "join", "fmt", "numfmt", "nm", "objdump", "readelf", "ldd", "whereis", "free", "uptime", "arch",
        "locale", "getconf", "lscpu", "pkg-config", "pipdeptree", "shift", "base64",
    ), r".*"),
}  # fmt: skip
_EXPANSION = lazy_regex(r"\$\(.*\)|\$\{.*?\}|\$\w+|`.*`", re.DOTALL)
# These options need the network.
_ONLINE = {"--outdated", "--uptodate", "--latest"}


def is_query(name: str, words: Sequence[Word], standard: bool) -> bool:
    """Whether a program only looks things up. `standard` is false for one such as `.venv/bin/pip`."""
    texts = [word.text for word in words]
    line = " ".join(texts)
    if line in ("--version", "--help") or (standard and name in PROCESS_LISTERS):
        return True
    if name in _QUERIES and re.fullmatch(_QUERIES[name], line, re.DOTALL):
        return _ONLINE.isdisjoint(texts)
    # A digit is as good as any value: it suits a path, a revision and a line number in a script for sed.
    filled = [word if word.known else Word(_EXPANSION.sub("1", word.text)) for word in words]
    if name == "find":
        # The commands that it runs are judged by themselves.
        filled = [word for word in filled if word.text not in ("-exec", "-execdir")]
    effects = git.effects_of(filled) if name == "git" else read_only.effects_of(name, filled)
    return standard and effects is not None and effects.read_only
