"""A provider's own HTTP headers from the settings: expands their variables, and finds their secrets."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from urllib.parse import parse_qsl

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.common.variables import HARMLESS, OPTIONAL, REFERENCE
from harness_server.providers.conversation import ProviderError
from harness_server.redaction import classify

Headers = Collection[tuple[str, str]]

# Hiding a shorter value would garble the words and numbers of an error.
_SHORTEST_HIDDEN = 4
_PARAMETER = lazy_regex(r"(?<=[?&])([^=&]*)=([^&]*)")
_PASSWORD = lazy_regex(r":(?!//)([^/?]*)(?=@)")


def variables(headers: Headers) -> set[str]:
    """Returns the variables that headers name, less those such as `USER` that hold no secret."""
    names = {found[1] for _, text in headers for found in REFERENCE.finditer(text)}
    return {name for name in names if not HARMLESS.fullmatch(name)}


def expand(headers: Headers, env: Mapping[str, str], section: str) -> dict[str, str]:
    """Returns the headers to send, with lower-case names. Errors name `section`, and quote no value."""

    def value(where: str, found: re.Match[str]) -> str:
        name, default = found[1], found[2]
        if not env.get(name) and default is None:
            raise ProviderError(
                f"{where} needs ${{{name}}}, which is not set. Export it where you start Harness.",
                kind="no_credentials",
            )
        return env.get(name) or default

    expanded = {}
    for name, template in headers:
        where = f"The header {clip(name, 80)!r} under {section}"
        text = REFERENCE.sub(partial(value, where), template).strip()
        # The HTTP library's own error would quote the value.
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and text.isascii() and text.isprintable()):
            raise ProviderError(f"{where} is not one line of plain ASCII. Correct it.", kind="no_credentials")
        if text or not OPTIONAL.fullmatch(template):
            expanded[name.lower()] = text
    return expanded


def secrets(headers: Headers, url: str, env: Mapping[str, str]) -> list[str]:
    """Returns what to hide in a server's errors, which may quote the request."""
    values = (env.get(name, "").strip() for name in variables(headers))
    in_query = (text for name, text in _PARAMETER.findall(url) if _may_be_key(name, text))
    hidden = [*written_secrets(headers, url), *in_query]
    return [*hidden, *(value for value in values if len(value) >= _SHORTEST_HIDDEN)]


def written_secrets(headers: Headers, url: str) -> list[str]:
    """Returns the secrets written out in headers or in a URL's query, judged by their names and shapes."""
    # A header's secret follows its scheme, as in `Bearer …`.
    named = [(name, _written_part(text).rpartition(" ")[2]) for name, text in headers]
    named += [*parse_qsl(url.partition("?")[2]), *_PARAMETER.findall(url)]
    named += [("password", found[1]) for found in _PASSWORD.finditer(url)]
    return [
        text
        for name, text in dict.fromkeys(named)
        if len(text) >= classify.SHORTEST
        and (classify.looks_secret(name.replace("-", "_")) or classify.looks_random(text))
    ]


def masked_url(url: str) -> str:
    """Returns an address to show with the settings, without its password or what could be a key."""

    def parameter(found: re.Match[str]) -> str:
        return f"{found[1]}=[hidden]" if _may_be_key(found[1], found[2]) else found[0]

    return _PARAMETER.sub(parameter, _PASSWORD.sub(":[hidden]", url))


def _may_be_key(parameter: str, value: str) -> bool:
    return len(value) >= classify.SHORTEST and parameter != "api-version"


def masked(template: str) -> str:
    """Returns a header's value to show with the settings, unless a secret could be written out in it."""
    return "[hidden]" if len(_written_part(template)) >= classify.SHORTEST else template


def _written_part(template: str) -> str:
    return REFERENCE.sub(lambda found: found[2] or "", template).strip()
