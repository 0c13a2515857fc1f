"""Turns the text that a user made of a proposed edit into the bytes to write.

The user saw the proposal decoded and redacted, in an editor that evens out line endings. So each line that
they left alone keeps the proposal's own bytes, with its secrets.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from harness_server.common.regex import lazy_regex
from harness_server.common.text import decode
from harness_server.redaction import Redactor, placeholders
from harness_server.tools.files import diffs
from harness_server.tools.files.document import Document
from harness_server.tools.tool import ToolError

_LINE = lazy_regex(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_ENDING = lazy_regex(r"\r\n?")
_ADVICE = "Leave that line as it was proposed, and change it in the file afterwards."


def encode(text: str, proposed: bytes, redactor: Redactor) -> bytes:
    """Raises `ToolError` if the text cannot be written without damage to a secret or to the encoding."""
    document, decoded = Document.parse(proposed), decode(proposed)
    raw = _LINE.findall(document.text)
    shown, typed = _lines(redactor.redact(decoded)), _lines(text.removeprefix("\ufeff" * bool(document.bom)))
    if typed == shown:
        return proposed
    if len(raw) != len(shown):
        raise ToolError("its lines cannot be matched with those shown. Change the file afterwards.")
    pairs = list(zip(shown, (_ENDING.sub("\n", line) for line in raw), strict=True))
    in_file, kept, restored, result = _secrets(pairs), set[int](), set[str](), list[str]()
    for tag, start, end, typed_start, typed_end in diffs.opcodes(shown, typed):
        if tag == "equal":
            result += raw[start:end]
            kept.update(range(start, end))
            continue
        secrets = in_file | _secrets(pairs[start:end])
        for index, line in enumerate(typed[typed_start:typed_end], start):
            _check_encoding(line, document)
            for placeholder in secrets.keys() & placeholders.EXACT.findall(line):
                if len(options := secrets[placeholder]) > 1 or not (secret := next(iter(options))):
                    raise ToolError(f"it is unclear which secret {placeholder} stands for. {_ADVICE}")
                line = line.replace(placeholder, secret)
                restored.add(secret)
            # A line takes the ending of the one that it replaces, or else of its neighbour.
            neighbour = raw[max(min(index, end - 1), 0)] if raw else ""
            result.append(line.replace("\n", neighbour[len(neighbour.rstrip("\r\n")) :] or document.newline))
    _check_lookalikes(pairs, kept)
    data = document.encode("".join(result))
    _check_secrets(decoded, decode(data), restored, redactor)
    return data


def _lines(text: str) -> list[str]:
    return diffs.split_lines(_ENDING.sub("\n", text))


def _secrets(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str | None]]:
    """Finds what each placeholder stands for in pairs of a shown and a real line. None means unknown."""
    found = defaultdict[str, set[str | None]](set)
    for shown, real in pairs:
        for placeholder in placeholders.EXACT.findall(shown) if shown != real else ():
            before, _, after = shown.partition(placeholder)
            fits = real.startswith(before) and real.endswith(after)
            found[placeholder].add(real[len(before) : len(real) - len(after)] if fits else None)
    return dict(found)


def _check_encoding(line: str, document: Document) -> None:
    if not line.isascii() and (document.is_legacy or ("\ufffd" in line and document.has_stray_bytes)):
        raise ToolError(f"the file is not UTF-8, and a changed line has text that is not ASCII. {_ADVICE}")


def _check_lookalikes(pairs: list[tuple[str, str]], kept: set[int]) -> None:
    """Refuses to guess which the user removed, of lines that differ only in what is hidden."""
    remaining = defaultdict[str, set[str]](set)
    for shown, real in (pairs[index] for index in kept):
        remaining[shown].add(real)
    for index, (shown, real) in enumerate(pairs):
        if index not in kept and remaining[shown] - {real}:
            raise ToolError(f"line {index + 1} differs from another only in what is hidden. {_ADVICE}")


def _check_secrets(proposed: str, written: str, restored: set[str], redactor: Redactor) -> None:
    if added := Counter(placeholders.find_all(written)) - Counter(placeholders.find_all(proposed)):
        raise ToolError(f"{next(iter(added))} would be written in place of a secret. {_ADVICE}")
    # Some secrets are recognised only by the text around them.
    was, now = redactor.redact(proposed), redactor.redact(written)
    if any(now.count(secret) > was.count(secret) for secret in {*restored, *redactor.secrets_in(proposed)}):
        raise ToolError(f"a secret on a changed line would no longer be hidden from the model. {_ADVICE}")
