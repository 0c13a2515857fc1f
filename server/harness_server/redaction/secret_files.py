"""Extracts the secret values from a file such as `.env`, `.npmrc`, `secrets.yaml` or a private key."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from harness_server.common.regex import lazy_regex
from harness_server.redaction import classify
from harness_server.redaction.values import Value

KEY_LINE = "private-key"
_PEM = lazy_regex(r"-----BEGIN ([A-Z0-9 ]{1,40})-----((?:(?!-----).)*+)-----END [A-Z0-9 ]+-----", re.DOTALL)
_BASE64 = lazy_regex(r"[A-Za-z0-9+/=]{8,}")
_NAME = r"(?<![\w.-])(?P<name>[A-Za-z_][\w.-]{0,80}+)"
_QUOTED = r"(?P<quote>[\"'`])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)"
# An assignment as it is written, in any of the formats, and in a comment too.
_ASSIGNMENT = lazy_regex(
    rf"{_NAME}[\"']?[ \t]{{0,40}}(?:=|:(?!//))[ \t]{{0,40}}"
    rf"(?:{_QUOTED}|(?P<bare>[^\s{{\[].*?)(?=[ \t][#;]|$))",
    re.MULTILINE,
)
# An assignment within a value, as in a URL's query or a connection string.
_PARAMETER = lazy_regex(rf"(?<=[?&; ]){_NAME}=(?P<bare>[^\s&;\"']+)")
_NETRC = lazy_regex(rf"\b(?P<name>password)[ \t]+(?:{_QUOTED}|(?P<bare>\S+))")
_PGPASS = lazy_regex(r"^(?:(?:\\.|[^:\\\n])*+:){4}(?P<bare>.+)", re.MULTILINE)
_URL = lazy_regex(r"\b[a-z][\w+.-]{0,30}://(?:([^\s/]*)@)?[^\s/?\"']*([^\s\"']*)")
_NAMES = ("USER", "NAME", "DB", "DATABASE")
_HOST = lazy_regex(r"(?:[\w.+-]+@)?(?:[a-z\d-]+\.)+[a-z]{2,8}(?::\d+)?")


def values_in(file_name: str, text: str) -> list[Value]:
    """Lists the secrets in a secret file's text, if not binary. Private key lines are named `KEY_LINE`."""
    text = "\n".join(text.splitlines())
    if "\0" in text:
        return []
    found = [
        Value(line, KEY_LINE)
        for kind, body in _PEM.findall(text)
        if "PRIVATE" in kind
        for line in _BASE64.findall(body.replace("\\n", "\n"))
    ]
    # The other PEM blocks are public, mostly certificates.
    text = _PEM.sub("", text)
    entries = [*_raw_entries(file_name.lower(), text), *_parsed_entries(file_name.lower(), text)]
    for name, value, label in entries:
        if not _URL.match(value):
            found += classify.secrets_in_entry(name, value, label)
        found += classify.secrets_in_urls(name, value)
    # Terraform's variables are mostly resource ids, so only their names show which are secret.
    if ".tfvars" not in file_name:
        for name, value, _ in entries:
            if not classify.names_an_identifier(name):
                found += (Value(word, name) for word in _random_words(value))
        # Secrets outside any assignment: a key that is the whole file, or one pasted into a comment.
        found += (Value(word, "secret") for word in _random_words(_ASSIGNMENT.sub(" ", text)))
    # A word that is also the user's or the database's name is all over the project's output.
    names = {value for name, value, _ in entries if name.upper().endswith(_NAMES)}
    found = [value for value in found if value.label or not (value.whole_word and value.text in names)]
    found += classify.secrets_in_urls("url-password", text)
    if file_name.lower().endswith(".key") and len(classify.lines(text)) == 1:
        found += classify.secrets_in_entry("secret", text)
    return list(dict.fromkeys([*found, *(each for value in found for each in _escaped_forms(value))]))


def _raw_entries(file_name: str, text: str) -> Iterator[tuple[str, str, str]]:
    """Yields the name, value and label of each assignment, exactly as written in the file."""
    special = {".netrc": [_NETRC], ".pgpass": [_PGPASS]}
    for pattern in special.get(file_name, [_ASSIGNMENT, _PARAMETER]):
        for match in pattern.finditer(text):
            group = "bare" if match["bare"] else "quoted"
            label = text[match.start() : match.start(group)]
            yield match.groupdict().get("name", "password"), match[group], label


def _parsed_entries(file_name: str, text: str) -> Iterator[tuple[str, str, str]]:
    """Yields each name and value as a program would parse them: unescaped, and possibly multi-line."""
    import tomllib

    import yaml
    from dotenv.parser import parse_stream

    # A file that does not parse is still covered by `_raw_entries`.
    with suppress(ValueError, RecursionError, yaml.YAMLError):
        if file_name.endswith(".json"):
            yield from _leaves("secret", json.loads(text), set())
        elif file_name.endswith(".toml"):
            yield from _leaves("secret", tomllib.loads(text), set())
        elif file_name.endswith((".yaml", ".yml")):
            yield from _leaves("secret", list(yaml.load_all(text, yaml.BaseLoader)), set())
        elif "env" in file_name:
            bindings = parse_stream(io.StringIO(text))
            yield from ((each.key, each.value, "") for each in bindings if each.key and each.value)


def _leaves(name: str, node: object, seen: set[int]) -> Iterator[tuple[str, str, str]]:
    if isinstance(node, str):
        yield name, node, ""
    # YAML's aliases can repeat a node without end.
    elif isinstance(node, dict | list) and id(node) not in seen:
        seen.add(id(node))
        for key, child in node.items() if isinstance(node, dict) else ((name, each) for each in node):
            yield from _leaves(str(key), child, seen)


def _random_words(text: str) -> Iterator[str]:
    """Yields the words that look randomly generated, including parts of URLs but never host names."""
    words = re.split(r"[\s\"'`,;]+", _URL.sub(" ", text))
    for login, rest in _URL.findall(text):
        words += re.split(r"[/?&=#:,;]", f"{login}/{rest}")
    return (word for word in words if classify.looks_random(word) and not _HOST.fullmatch(word))


def _escaped_forms(value: Value) -> Iterator[Value]:
    """Yields a secret's JSON-escaped and URL-encoded forms."""
    if not value.whole_word and value.name != KEY_LINE:
        yield value._replace(text=json.dumps(value.text)[1:-1])
        yield value._replace(text=quote(value.text, safe=""))
