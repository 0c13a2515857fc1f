"""The chat's input box: history, collapsed pastes, completion, and attached files and images."""

import os
import re
import shlex
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import FilterOrBool
from prompt_toolkit.history import FileHistory

from harness import HarnessError
from harness.formatting import escape_controls, plural
from harness_protocol.limits import MAX_ATTACHED, MAX_FRAME_IN

LONG_PASTE_LINES = 8
LONG_PASTE_CHARACTERS = 1500
_PASTE = re.compile(r"\[paste #\d+: [\d,]+ lines?\]")
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_IMAGE = re.compile(r"""(?<!\S)('[^'\n]+'|"[^"\n]+"|(?:\\ |\S)+)""")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class Composer:
    def __init__(self, history: Path, completer: Completer, completing: FilterOrBool) -> None:
        self._pastes: dict[str, str] = {}
        self.buffer = Buffer(
            history=_PrivateHistory(history),
            completer=completer,
            complete_while_typing=completing,
            multiline=True,
        )

    @property
    def text(self) -> str:
        return _PASTE.sub(lambda match: self._pastes.get(match[0], match[0]), self.buffer.text)

    def set(self, text: str) -> None:
        self.buffer.document = Document(text)

    @property
    def typed(self) -> str:
        """The input with long pastes left as labels, so they cannot attach files or run a command."""
        text = self.buffer.text
        for label, pasted in self._pastes.items():
            text = text.replace(pasted.strip(), label)
        return text

    def take(self, *, remember: bool = True) -> str:
        text = self.text
        self.set(text if self.typed.startswith("!") else escape_bang(text))
        self.buffer.reset(append_to_history=remember)
        return text

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        count = len(text.rstrip("\n").split("\n"))
        if count > LONG_PASTE_LINES or len(text) > LONG_PASTE_CHARACTERS:
            label = f"[paste #{len(self._pastes) + 1}: {plural(count, 'line')}]"
            self._pastes[label], text = text, label
        self.buffer.insert_text(text if self.buffer.cursor_position else escape_bang(text))

    def expand_pastes(self) -> bool:
        if (whole := self.text) == self.buffer.text:
            return False
        self.set(whole if self.typed.startswith("!") else escape_bang(whole))
        return True


def escape_bang(text: str) -> str:
    """Puts a space before a leading `!`, so that pasted or recalled text cannot run as a shell command."""
    return f" {text}" if text.startswith("!") else text


def find_mentions(typed: str) -> list[str]:
    """Finds @mentions, each with and without closing punctuation. The daemon skips any that is no path."""
    names = [
        name for quoted, bare in _MENTION.findall(typed) for name in (quoted or bare, bare.rstrip(".,;:!?)"))
    ]
    return [name for name in dict.fromkeys(names) if 0 < len(name) < 1000][:MAX_ATTACHED]


def read_images(typed: str) -> list[bytes]:
    """Reads the image files whose paths are in the text, as dragging one into a terminal leaves them."""
    found = []
    for word in dict.fromkeys(_IMAGE.findall(typed)):
        if word.lower().rstrip("'\"").endswith(_IMAGE_SUFFIXES):
            with suppress(OSError, ValueError):
                if (path := Path(os.path.expanduser(shlex.split(word)[0]))).is_file():
                    # An image that is truncated here is too large for a request, which is then refused.
                    with path.open("rb") as file:
                        found.append(file.read(MAX_FRAME_IN))
    return found[:MAX_ATTACHED]


class Completions(Completer):
    def __init__(
        self, commands: Mapping[str, str], find_files: Callable[[str], Awaitable[list[str]]]
    ) -> None:
        self._commands = commands
        self._find_files = find_files

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if re.fullmatch(r"/[\w:-]*", typed := document.text_before_cursor):
            for name, description in self._commands.items():
                if f"/{name}".startswith(typed):
                    yield Completion(f"/{name}", -len(typed), display_meta=description)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        if mention := re.search(r"(?<!\S)@([^\s\"]{0,200})\Z", document.text_before_cursor[-300:]):
            with suppress(HarnessError):
                for path in await self._find_files(mention[1]):
                    word = f'@"{path}" ' if " " in path else f"@{path} "
                    yield Completion(word, -len(mention[0]), display=escape_controls(path).replace("\n", " "))


class _PrivateHistory(FileHistory):
    """The input history, readable only by the user. Ignores I/O errors, so they never lose a message."""

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return super().load_history_strings()
        return []

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            Path(os.fsdecode(self.filename)).touch(0o600)
            super().store_string(string)
