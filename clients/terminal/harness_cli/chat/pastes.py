"""Long pastes and pasted images, which the input holds as one character each and draws as labels.

No edit can split a character, so every key treats a paste as one unit.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from harness.formatting import plural

# Unicode's plane 13 is unassigned, so no real text has these characters.
_FIRST = 0xD0000
PLACEHOLDER = re.compile("[\U000d0000-\U000dffff]")
KEPT_IMAGES = 50

# A paste's text, or the file that holds a pasted image.
Paste = str | Path


class Pastes:
    def __init__(self) -> None:
        self._by_placeholder: dict[str, Paste] = {}
        self._placeholders: dict[Paste, str] = {}

    def add(self, paste: Paste) -> str:
        """Returns the character that stands for a paste."""
        placeholder = self._placeholders.setdefault(paste, chr(_FIRST + len(self._placeholders)))
        self._by_placeholder[placeholder] = paste
        return placeholder

    def within(self, draft: str) -> dict[str, Paste]:
        """Returns a draft's pastes by their placeholders, in order."""
        known = self._by_placeholder
        return {each: known[each] for each in PLACEHOLDER.findall(draft) if each in known}

    def labels(self, draft: str) -> dict[str, str]:
        labels, texts, images = {}, 0, 0
        for placeholder, paste in self.within(draft).items():
            if isinstance(paste, Path):
                images += 1
                labels[placeholder] = f"[image #{images}]"
            else:
                texts += 1
                lines = paste.rstrip("\n").count("\n") + 1
                labels[placeholder] = f"[paste #{texts}: {plural(lines, 'line')}]"
        return labels

    def texts(self, draft: str) -> dict[str, str]:
        return {each: paste for each, paste in self.within(draft).items() if isinstance(paste, str)}

    def images(self, draft: str) -> list[Path]:
        return [paste for paste in self.within(draft).values() if isinstance(paste, Path)]

    def as_sent(self, draft: str) -> dict[str, str]:
        """Maps each placeholder to what the model reads: a paste's text, or an image's label."""
        return self.labels(draft) | self.texts(draft)

    def expand(self, draft: str) -> str:
        return substitute(draft, self.as_sent(draft))


def substitute(draft: str, texts: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: texts.get(match[0], match[0]), draft)


def collapse(text: str, texts: dict[str, str]) -> str:
    """Reverses `substitute`, for those of the texts that are still unchanged."""
    for placeholder, whole in sorted(texts.items(), key=lambda item: -len(item[1])):
        if whole in text:
            text = text.replace(whole, placeholder)
        elif whole.strip():
            text = text.replace(whole.strip(), placeholder)
    return text


def save_image(folder: Path, data: bytes) -> Path:
    """Keeps a pasted image privately, so that the history can recall it, and deletes the oldest."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    path = folder / hashlib.sha256(data).hexdigest()[:16]
    path.write_bytes(data)
    with suppress(OSError):
        for old in sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime)[:-KEPT_IMAGES]:
            old.unlink()
    return path
