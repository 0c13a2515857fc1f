"""Secrets whose text is known: which variables hold them, and where they are in a text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from harness_server.redaction import placeholders, shapes
from harness_server.redaction.stream import Secret

# Anything shorter turns up in normal output.
_SHORTEST = 8
_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(?:API|ACCESS|SECRET|PRIVATE)KEY)S?(?![A-Z])"
    r"|(?<![A-Z])(?:KEYS?|PASS|PWD|PAT|AUTH|AUTHORIZATION|COOKIE)(?![A-Z])"
)
# Such a variable says something about a secret, and is none.
_ABOUT_A_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|UR[LI]|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|ID|TYPE|METHOD|HELPER)$"
    r"|PUBLIC_KEY|^GIT_CONFIG_KEY_"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+(?:[ _.-][A-Z]?[a-z]+)*|[A-Z]+(?:[ _.-][A-Z]+)*")
_PATH = re.compile(r"(?:~|\.{0,2})/.*|[\w./-]+\.(?:pem|key|json|txt|p12|ya?ml|toml)")


def known(env: Mapping[str, str], values: Sequence[str], variables: Sequence[str]) -> dict[str, str]:
    """The name for each text to hide. A value of several lines is hidden line by line."""
    names = {line: "secret" for value in values for line in _lines(value)}
    for name, value in sorted(env.items(), reverse=True):
        texts = _lines(value) if name in variables or _looks_secret(name) else []
        for password in shapes.url_passwords(value):
            texts += _lines(password) + _lines(unquote(password))
        names.update((text, name) for text in texts if not _is_ordinary(text))
    # A second pass must find nothing inside a placeholder.
    taken = " ".join(map(placeholders.named, names.values()))
    return {text: name for text, name in names.items() if text not in taken}


def _lines(value: str) -> list[str]:
    return [line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST]


def _looks_secret(name: str) -> bool:
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).upper()
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def _is_ordinary(text: str) -> bool:
    if _PATH.fullmatch(text):
        # One base64 key in 64 starts with a slash. It has far more capitals than a path has.
        return len(text) < 20 or "." in text or sum(map(str.isupper, text)) < len(text) / 5
    if text.isdigit():
        return len(text) < 12
    # Longer words are likely a passphrase.
    return (len(text) < 16 and bool(_WORDS.fullmatch(text))) or text.startswith(("-----BEGIN", "-----END"))


class Values:
    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._longest_first = sorted(names, key=len, reverse=True)

    def find(self, text: str, start: int) -> Iterator[Secret]:
        if present := [value for value in self._longest_first if value in text]:
            for match in re.compile("|".join(map(re.escape, present))).finditer(text, start):
                yield Secret(*match.span(), self._names[match[0]])

    def undecided(self, text: str, start: int) -> int:
        cut = len(text)
        for value in self._longest_first:
            at = text.find(value[0], max(start, len(text) - len(value) + 1), cut)
            while at >= 0 and not value.startswith(text[at:]):
                at = text.find(value[0], at + 1, cut)
            if at >= 0:
                cut = at
        return cut
