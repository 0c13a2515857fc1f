"""Recognises read-only programs, and the arguments that make them write or run something."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell.effects import CommandEffects
from harness_server.permissions.shell.options import Arguments, split
from harness_server.permissions.shell.process_lists import PROCESS_LISTERS, shows_no_variables
from harness_server.permissions.shell.words import Word

HERE = Word(".")


class Reader(Struct, frozen=True):
    """Describes the options of a program that normally only reads files, such as `grep` or `sort`."""

    # The options that take a value: `valued` if it is not a file, `files` if it is.
    valued: str = ""
    files: str = ""
    # Options that write, run something, or read files that no argument names.
    unsafe: str = ""
    # If set, the first operand is a pattern or script, unless one of these options supplies it.
    script_options: str | None = None
    # Tests whether that script only reads.
    is_safe_script: Callable[[str], object] | None = None
    # The options that make the program read whole folders, or True if it always does.
    recursive: str | bool = ""
    # An operand beyond this count is an output file.
    max_operands: int | None = None
    # If set, a regular expression that every argument must match.
    argument_pattern: str = ""
    # False if the program prints only metadata, such as names and sizes.
    content: bool = True


def _delimited(end: str) -> str:
    # Versions of sed disagree on a delimiter inside brackets, so such a script does not match.
    return rf"(?:(?!{end})(?:\\.|\[\^?+\]?+(?:\[:\w+:\]|(?!{end})[^\]\[\n])*+\]|[^\\\[\n]))*+{end}"


_SED_ADDRESS = rf"(?:[\d$~+]++|/{_delimited('/')}I?)"
_SED_SUBSTITUTE = rf"s(?P<d>[/|#,:@!]){_delimited('(?P=d)')}(?:(?!(?P=d))(?:\\.|[^\\\n]))*+(?P=d)[gpiI\d]*+"
_SED_COMMAND = lazy_regex(
    rf"[\s;}}]*+(?:{_SED_ADDRESS}(?:, *+{_SED_ADDRESS})?)?[ !]*+"
    rf"(?:\{{|(?:[pPdDqQnNlgGhHx=]|{_SED_SUBSTITUTE}) *+(?=[;}}\n]|\Z))"
)


def _sed_only_prints(script: str) -> bool:
    at = 0
    while found := _SED_COMMAND.match(script, at):
        at = found.end()
    return not script[at:].strip(" \n;}")


def _awk_only_prints(program: str) -> bool:
    reaches_out = re.search(r"system|getline|ARGV|ENVIRON|SYMTAB|@|\\\n|\|", program.replace("||", ""))
    return not reaches_out and ">" not in program.partition("print")[2]


_CONTEXT = "-A -B -C -m -e --regexp --after-context --before-context --context --max-count"
_GREP = Reader(
    f"{_CONTEXT} -d -D --exclude --exclude-dir",
    "-f --file --exclude-from --include",
    script_options="-e -f --regexp --file",
    recursive="-r -R -d --recursive --dereference-recursive --directories",
)
_COUNTER = Reader(unsafe="--files0-from", content=False)
_SUM = Reader(unsafe="-c --check", content=False)

READERS = {
    **dict.fromkeys(("cat", "tac", "nl", "rev", "cmp", "comm", "od", "fold", "expand", "strings"), Reader()),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "cksum"), _SUM),
    **dict.fromkeys(("head", "tail"), Reader("-n -c --lines --bytes")),
    **dict.fromkeys(("realpath", "readlink", "df"), Reader(content=False)),
    "wc": _COUNTER,
    "ls": Reader("--ignore --hide", content=False),
    "stat": Reader("-c --format --printf", content=False),
    "du": Reader("-d --exclude", "-X", "--files0-from", content=False),
    "file": Reader("", "-m", "-C -f --compile --files-from", content=False),
    "tree": Reader(unsafe="-o -R --fromfile", content=False),
    "cut": Reader("-d -f -c -b --delimiter --fields --output-delimiter"),
    "paste": Reader("-d"),
    "column": Reader("-s -c"),
    "sort": Reader(
        "-k -t -S", unsafe="-o -T --output --compress-program --files0-from --temporary-directory"
    ),
    "uniq": Reader("-f -s -w", max_operands=1),
    # xxd's options are words, not letters: `-ps` takes no value, though `-s` does.
    "xxd": Reader(
        "-l -s -c -g -o", max_operands=1, argument_pattern=r"[^-].*|-([abdeipuCE]?|[lscgo]?[\dx]*)"
    ),
    "diff": Reader(
        "-U -C -I -x --exclude --label", "-X --from-file --to-file", "-l --paginate", recursive=True
    ),
    "rg": Reader(
        f"{_CONTEXT} -t -T -r -j -M -d -E --type --type-not --replace --max-depth --sort --color",
        "-f -g --file --glob --iglob --ignore-file",
        "-z -L --pre --hostname-bin --search-zip --follow",
        script_options="-e -f --regexp --files",
        recursive=True,
    ),
    "sed": Reader(
        "-e --expression",
        unsafe="-i -I -f -l --in-place --file --line-length",
        script_options="-e --expression",
        is_safe_script=_sed_only_prints,
    ),
    "awk": Reader(
        "-F -v",
        unsafe="-f -e -E -i -l -o -p -d -D -W --file --source --exec --include --load --pretty-print "
        "--profile --dump-variables --debug --assign --field-separator",
        script_options="",
        is_safe_script=_awk_only_prints,
    ),
    "jq": Reader(
        "--indent",
        unsafe="-f -L --from-file --library-path --run-tests",
        script_options="",
        is_safe_script=lambda program: not re.search(r"\b(import|include)\b", program),
    ),
}

# Programs that open no file, so any argument is harmless, even one known only at run time.
_TEXT_ONLY = {
    "echo", "true", "false", ":", "pwd", "sleep", "tr", "seq", "basename", "dirname", "which", "type",
    "whoami", "id", "uname", "nproc", "exit", "break", "continue",
}  # fmt: skip
# Programs that are read-only when their space-joined arguments match the expression.
_READ_ONLY_FORMS = {
    # `-v` and `%n` set a variable.
    "printf": r"(?!-v|.*%[^a-zA-Z%]*+[lh]*n).+",
    "date": r"(-u ?|-I\w* ?|-R ?)*(\+.*)?",
    "hostname": r"",
    "set": r"([-+][euxv]+ ?|[-+][euxv]*o (pipefail|errexit|nounset) ?)+",
    "read": r"(-r )?[a-z]+( [a-z]+)*",
    "command": r"-[vV] .*",
    "go": r"version",
    "java": r"--?version",
    "node": r"-v",
    "npm": r"-v",
    "python": r"-V",
}
# Programs that run none of the project's code when given only `--version`.
_VERSIONED = {
    "python", "pip", "uv", "node", "npm", "git", "go", "make", "cmake", "gcc", "g++", "cc", "clang", "ruby",
    "perl", "php", "bash", "docker", "ruff", "curl",
}  # fmt: skip

_FIND_RUNS = {"-exec", "-execdir", "-ok", "-okdir"}
_FIND_WRITES = {"-fprint", "-fprint0", "-fprintf", "-fls"}
_FIND_UNSAFE = {"-delete", "-files0-from", *_FIND_RUNS, *_FIND_WRITES}


def is_reader(name: str) -> bool:
    return name in READERS or name == "find"


def effects_of(name: str, words: Sequence[Word]) -> CommandEffects | None:
    """Returns the effects of a normally read-only program, or None if this invocation is not recognised."""
    line = " ".join(word.text for word in words)
    known = all(word.known for word in words)
    if name in _TEXT_ONLY or (line == "--version" and (name in _VERSIONED or name in READERS)):
        return CommandEffects(read_only=True)
    if name in PROCESS_LISTERS:
        return CommandEffects(read_only=shows_no_variables(name, words))
    if name in _READ_ONLY_FORMS and re.fullmatch(_READ_ONLY_FORMS[name], line, re.DOTALL):
        return CommandEffects(read_only=known or name == "command" or (name == "printf" and words[0].known))
    if name in ("test", "["):
        # `-v` evaluates a subscript, and an expansion could be `-v` unless it stands where an operand must.
        operands = (
            word.known or (not word.splits and _is_operand(words, at)) for at, word in enumerate(words)
        )
        return CommandEffects(read_only=all(operands) and "-v" not in line.split())
    if name == "find":
        return _find_effects(words)
    if name not in READERS:
        return None
    return _reader_effects(READERS[name], _without_jq_variables(words) if name == "jq" else words)


def _is_operand(words: Sequence[Word], at: int) -> bool:
    beside = [*words[max(at - 1, 0) : at], *words[at + 1 : at + 2]]
    return any(word.known and re.fullmatch(r"[!=]?=|-[b-np-z]|-\w\w", word.text) for word in beside)


def _without_jq_variables(words: Sequence[Word]) -> list[Word]:
    """Removes jq's two-value options such as `--arg`. The file of `--rawfile` becomes an operand."""
    kept: list[Word] = []
    files: list[Word] = []
    rest = iter(words)
    for word in rest:
        if word.text not in ("--arg", "--argjson", "--rawfile", "--slurpfile"):
            kept.append(word)
            continue
        values = [value for value in (next(rest, None), next(rest, None)) if value]
        files += values[1:] if word.text.endswith("file") else [value for value in values if value.splits]
    return kept + files


def _reader_effects(reader: Reader, words: Sequence[Word]) -> CommandEffects:
    # Some programs with an output operand treat even an option as that file, if it follows the input.
    args = split(words, f"{reader.valued} {reader.files}", until_operand=bool(reader.max_operands))
    operands, programs = args.operands, args.values(reader.script_options or "")
    if reader.script_options is not None and not args.has(reader.script_options):
        programs, operands = operands[:1], operands[1:]
    known = all(word.known for word in words)
    result = CommandEffects(
        reads=list(operands),
        possible_paths=_file_values(args, reader),
        unknown_path=reader.content and not known,
    )
    result.read_only = (
        known
        and not args.may_have(reader.unsafe)
        and all(re.fullmatch(reader.argument_pattern, word.text) for word in words if reader.argument_pattern)
        and len(operands) <= (reader.max_operands or len(operands))
        and (not reader.is_safe_script or _is_spelled_out(args, reader))
        and (not reader.is_safe_script or all(reader.is_safe_script(program.text) for program in programs))
    )
    if reader is READERS["sed"] and args.has("-i -I --in-place"):
        result.writes = list(operands)
    elif reader.max_operands:
        result.writes = operands[reader.max_operands :]
    result.writes += args.values("-o --output") if "--output" in reader.unsafe else []
    lists_names = any(option == "--files" for option, _ in args.options)
    if (reader.recursive is True or args.has(reader.recursive or "")) and not lists_names:
        result.searches = [*operands, *args.values("--from-file --to-file")] or [HERE]
    return result


def _is_spelled_out(args: Arguments, reader: Reader) -> bool:
    """Whether script options are written in full. After `sed --expr`, the script would parse as a file."""
    bare = Arguments([(name, value) for name, value in args.options if value is None])
    return not bare.has(reader.script_options or "")


def _file_values(args: Arguments, reader: Reader) -> list[Word]:
    """Lists the option values that may be files. A glob that starts with `!` only excludes files."""
    plain = reader.valued.split()
    return [value for name, value in args.options if value and name not in plain and value.text[:1] != "!"]


def _find_effects(words: Sequence[Word]) -> CommandEffects:
    result = CommandEffects(read_only=all(word.known and word.text not in _FIND_UNSAFE for word in words))
    in_expression, rest = False, iter(words)
    for word in rest:
        if word.text in _FIND_RUNS:
            result.runs.append([])
            for inner in rest:
                if inner.text == ";" or (
                    inner.text == "+" and "{}" in [last.text for last in result.runs[-1][-1:]]
                ):
                    break
                result.runs[-1].append(Word(inner.text, known=False) if "{}" in inner.text else inner)
        elif word.text in _FIND_WRITES:
            result.writes += filter(None, [next(rest, None)])
        elif not in_expression and not word.text.startswith(("-", "(", "!")):
            result.reads.append(word)
        is_global_option = re.fullmatch(r"-[HLPEXdsxf-]|-O\d", word.text)
        in_expression |= word.text.startswith(("-", "(", "!")) and not is_global_option
    return result
