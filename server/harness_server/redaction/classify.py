"""Decides from a variable's name and value whether the value is a secret, and where to redact it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from harness_server.common.regex import lazy_regex
from harness_server.redaction import shapes
from harness_server.redaction.values import Value

# A shorter value would also match ordinary output.
SHORTEST = 8
_SHORTEST_PASSWORD = 6
_SECRET_NAME = lazy_regex(
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(?:API|ACCESS|SECRET|PRIVATE)KEY)S?(?![A-Z])"
    r"|(?<![A-Z])(?:KEYS?|PASS|PWD?|PAT|AUTH|AUTHORIZATION|COOKIE|SALT|PEPPER)(?![A-Z])"
)
# Names of variables that describe a secret, such as its path, but are not secret themselves.
_METADATA_NAME = lazy_regex(
    r"_(?:FILE|PATH|DIR|SOCK|UR[LI]|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|ID|TYPE|METHOD|HELPER|PREFIX"
    r"|ALGORITHM|PROVIDER|ISSUER|AUDIENCE|REGION|EMAIL|TTL|TIMEOUT|EXPIRY|EXPIRES_IN|LENGTH|ENABLED)$"
    r"|PUBLIC_KEY|^GIT_CONFIG_KEY_"
)
# Under such a name even a short or plain value is the secret itself.
_PASSWORD_NAME = lazy_regex(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|(?:API|SECRET|ACCESS|PRIVATE|MASTER|SIGNING|ENCRYPTION)_?KEY"
    r"|(?<![A-Z])(?:PASS|PIN)|_PWD?)(?:_?\d+|_(?:PROD|PRODUCTION|STAGING|DEV|TEST|LIVE|OLD|NEW))?$"
)
# Names of identifiers, whose values look random but appear in ordinary output all the time.
_IDENTIFIER_NAME = lazy_regex(
    r"(?<![A-Z])(?:SHA|COMMIT|REVISION|VERSION|TAG|ARN|(?:INSTANCE|PROJECT|TENANT|SUBSCRIPTION|ZONE)_ID)$"
)
# Under a name such as `SORT_KEY`, a value of this form is a field's name.
_FIELD = lazy_regex(r"[a-z]+\d?(?:_[a-z]+\d?)+")
_WORDS = lazy_regex(r"[A-Z]?[a-z]+(?:[ _.-][A-Z]?[a-z]+)*|[A-Z]+(?:[ _.-][A-Z]+)*")
_PATH = lazy_regex(r"(?:~|\.{0,2})/.*|[\w./-]+\.(?:pem|key|json|txt|p12|ya?ml|toml)")
# A boolean, a reference to another variable, or a template's placeholder.
_NOT_A_SECRET = lazy_regex(
    r"(?i:true|false|yes|no|on|off|none|null|nil)|[01]|[\W_]{0,7}|\*+"
    r"|\$[A-Z_]+|\$\{\w+\}|\$\(.*\)|\$?\{\{.*\}\}|<[A-Za-z _-]*>"
    r"|(?i:your[ _-](?:[a-z]+[ _-])*(?:key|token|secret|password|here))"
)
# Default passwords, which are also common words in ordinary output.
_COMMON_PASSWORD = lazy_regex(
    r"(?i)pass(?:word|wd)?|secret|change[_-]?(?:me|it)|postgres(?:ql)?|mariadb|mongodb|rabbitmq|elastic|oracle"
    r"|minioadmin|docker|default|example|testing|development|production|localhost|string|database|123456(?:78?)?"
)
_PIECE = lazy_regex(r"[A-Za-z0-9]+")
_SYLLABLE = lazy_regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_URL_LOGIN = lazy_regex(r"://([^\s:/@]*)(?::([^\s/]+))?@")


def secrets_in_env(env: Mapping[str, str], listed: Sequence[str] = ()) -> Iterator[Value]:
    """Yields the secret values in an environment. Variables in `listed` count whatever their names."""
    for name, value in sorted(env.items()):
        yield from secrets_in_entry(name, value, listed=name in listed)
        for password in shapes.url_passwords(value):
            for text in (password, unquote(password)):
                yield from secrets_in_entry(name, text, listed=True)


def secrets_in_entry(
    name: str, value: str, label: str | None = None, listed: bool = False
) -> Iterator[Value]:
    """Yields the secrets in a named value, line by line. `label` is the text just before the value."""
    upper = _normalized(name)
    is_password = bool(_PASSWORD_NAME.search(upper))
    if not (listed or is_password or looks_secret(name)):
        return
    may_name_a_field = upper.endswith("_KEY") and not (listed or is_password)
    for text in lines(value):
        if _NOT_A_SECRET.fullmatch(text) or _is_path(text) or text.startswith(("-----BEGIN", "-----END")):
            continue
        plain = is_plain(text) or (may_name_a_field and bool(_FIELD.fullmatch(text)))
        if len(text) >= SHORTEST and not plain and not _COMMON_PASSWORD.fullmatch(text):
            yield Value(text, name)
        elif is_password and len(text) >= _SHORTEST_PASSWORD and not _COMMON_PASSWORD.fullmatch(text):
            yield Value(text, name, whole_word=plain)
        elif plain and len(text) >= 16:
            # Likely a passphrase.
            yield Value(text, name, whole_word=True)
        # Skip a value equal to its name, as in `password=password`: it hides nothing and is common in code.
        if is_password and (plain or len(text) < SHORTEST) and text.upper() != upper:
            for each in {f"{name}=", label or f"{name}="}:
                yield Value(text, name, whole_word=True, label=each)


def secrets_in_urls(name: str, text: str) -> Iterator[Value]:
    """Yields the passwords of the URLs in a secret file, where even a weak one is real."""
    for user, password in _URL_LOGIN.findall(text):
        for each in {password, unquote(password)} - {user}:
            found = secrets_in_entry("password", each, f"://{user}:")
            yield from (value._replace(name=name) for value in found if value.label != "password=")


def lines(value: str) -> list[str]:
    return list(filter(None, map(str.strip, value.splitlines())))


def looks_secret(name: str) -> bool:
    name = _normalized(name)
    return bool(_SECRET_NAME.search(name)) and not _METADATA_NAME.search(name)


def names_an_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(_normalized(name)))


def is_plain(text: str) -> bool:
    """Whether a value is only ordinary words, or a short number."""
    return (text.isdigit() and len(text) < 12) or bool(_WORDS.fullmatch(text))


def looks_random(text: str) -> bool:
    """Whether text looks generated: unlike an identifier, it keeps switching between digits and cases."""
    if len(text) < SHORTEST or _is_path(text):
        return False
    pieces, syllables = _PIECE.findall(text), _SYLLABLE.findall(text)
    choppy = len(syllables) - len(pieces) >= 4 and sum(map(len, pieces)) < 3.2 * len(syllables)
    return choppy or any(_is_gibberish(piece) for piece in pieces if len(piece) >= 12 and not piece.isdigit())


def _is_gibberish(piece: str) -> bool:
    """Whether a long run of letters and digits looks random rather than like an identifier."""
    numbers = len(re.findall(r"\d+", piece))
    vowels = sum(map(piece.lower().count, "aeiouy"))
    one_case = piece in (piece.lower(), piece.upper())
    unpronounceable = len(piece) >= 16 and vowels < len(piece) / 4
    return numbers >= 2 or unpronounceable or (one_case and len(piece) >= 20)


def _normalized(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()


def _is_path(text: str) -> bool:
    # One base64 key in 64 starts with a slash. It has far more capitals than a path has.
    return bool(_PATH.fullmatch(text)) and (
        len(text) < 20 or "." in text or sum(map(str.isupper, text)) < len(text) / 5
    )
