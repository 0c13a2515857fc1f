"""How the search tools of Claude Code, Codex, opencode and pi map to `search`."""

from typing import Any

from harness_server.tools.tool import FOLDER_ALIASES, PATH_ALIASES, Aliases, Pairs, ToolError

_OUTPUTS = {"content": "lines", "files_with_matches": "files"}
_CONTEXTS = ("context", "-C", "-A", "-B")
# ripgrep's common file types that are not just one suffix of the same name.
_SUFFIXES = {
    "python": "py,pyi", "py": "py,pyi", "rust": "rs", "ruby": "rb", "kotlin": "kt,kts", "csharp": "cs",
    "js": "js,jsx,mjs,cjs,vue", "javascript": "js,jsx,mjs,cjs,vue", "ts": "ts,tsx,mts,cts",
    "typescript": "ts,tsx,mts,cts", "c": "c,h", "cpp": "cpp,cc,cxx,hpp,hh,hxx,h,inl", "css": "css,scss",
    "html": "html,htm,ejs", "md": "md,markdown,mdx", "markdown": "md,markdown,mdx", "yaml": "yaml,yml",
    "sh": "sh,bash,zsh", "elixir": "ex,exs", "haskell": "hs,lhs", "perl": "pl,pm", "java": "java,jsp",
}  # fmt: skip


def _convert(given: dict[str, Any], _: str) -> Pairs:
    # There is one amount of context for both sides, so the largest shows all that was asked for.
    contexts = {name: given[name] for name in _CONTEXTS if type(given.get(name)) is int}
    if contexts:
        yield "context", max(contexts.values())
    for name, value in given.items():
        match name, value:
            case "output" | "output_mode", str():
                yield "output", _OUTPUTS.get(value, value)
            case "type", str() if value.isalnum():
                if given.get("glob"):
                    raise ToolError("search has no type. Put the suffix in glob, as in src/**/*.py.")
                yield "glob", f"*.{{{_SUFFIXES[value]}}}" if value in _SUFFIXES else f"*.{value}"
            case _ if name not in contexts:
                yield name, value


ALIASES = Aliases(
    names=("grep_files", "rg"),
    arguments={
        **PATH_ALIASES,
        **FOLDER_ALIASES,
        **dict.fromkeys(_CONTEXTS, "context"),
        "query": "pattern",
        "regex": "pattern",
        "include": "glob",
        "-i": "ignore_case",
        "case_insensitive": "ignore_case",
        "-F": "literal",
        "head_limit": "limit",
    },
    ignored=("-n",),
    defaults={"multiline": (False,), "offset": (0,), "type": ("",), "-o": (False,)},
    convert=_convert,
)
