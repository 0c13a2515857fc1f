"""The chat's input box: its draft, pastes, history and completion."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import FilterOrBool

from harness import HarnessError, InvalidParams
from harness.formatting import escape_controls
from harness_cli.chat.history import PromptHistory, project_of
from harness_cli.chat.pastes import PLACEHOLDER, Pastes, collapse, save_image, substitute
from harness_cli.input.clipboard import IMAGE_SIGNATURES
from harness_cli.input.paths import find_images, rewrite_dropped
from harness_protocol.limits import MAX_FRAME_IN
from harness_protocol.values import SKILL_PREFIX, SLASH_COMMAND

LONG_PASTE_LINES = 8
LONG_PASTE_CHARACTERS = 1500


class Composer:
    """Edits a *draft*: text in which each long paste or pasted image is one placeholder character."""

    def __init__(self, home: Path, completer: Completer, completing: FilterOrBool) -> None:
        self.pastes = Pastes()
        self._images = home / "pasted-images"
        self._history = PromptHistory(home / "history", self.pastes)
        # The pastes that Ctrl-O has expanded in this draft, by their placeholders.
        self._expanded: dict[str, str] = {}
        # The draft behind each text that was taken, so that it gets its pastes back if it returns.
        self._drafts: dict[str, str] = {}
        self.buffer = Buffer(
            history=self._history, completer=completer, complete_while_typing=completing, multiline=True
        )

    @property
    def text(self) -> str:
        return self.pastes.expand(self.buffer.text)

    def set(self, text: str) -> None:
        self.buffer.document = Document(text)

    def set_edited(self, text: str) -> None:
        """Takes the text back from an editor. Its images and unchanged pastes collapse again."""
        pasted_bang = self.text.startswith("!") and not self.typed.startswith("!")
        draft = collapse(text, self.pastes.as_sent(self.typed))
        self.set(escape_bang(draft) if pasted_bang else draft)

    def set_folder(self, folder: str | None) -> None:
        if self._history.set_project(folder and project_of(folder)):
            self.buffer.reset(self.buffer.document)

    @property
    def typed(self) -> str:
        """The draft with its long pastes collapsed, so that they cannot attach files or run a command."""
        return collapse(self.buffer.text, self._expanded)

    def take(self, *, remember: bool = True) -> str:
        text, draft = self.text, self.typed
        self._drafts[_without_command(text) if draft.startswith("/") else text.strip()] = _without_command(
            draft
        )
        self._expanded = {}
        self.set(draft)
        self.buffer.reset(append_to_history=remember)
        return text

    def remember(self, text: str) -> None:
        self._history.append_string(escape_bang(text))
        self.buffer.reset(self.buffer.document)

    def draft_of(self, text: str) -> str:
        """Returns a taken text, or the part after its slash command, with its placeholders back."""
        for part in (text.strip(), _without_command(text)):
            if part in self._drafts:
                return text.replace(part, self._drafts[part], 1)
        return text

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        before = self.buffer.document.text_before_cursor
        # A shell command needs the escapes, and other commands and mentions read them themselves.
        literal = (
            before.startswith("!") or SLASH_COMMAND.fullmatch(before) or before.endswith(("@", "'", '"'))
        )
        if not literal and (dropped := rewrite_dropped(text)):
            text = f" {dropped}" if before[-1:].strip() else dropped
        elif (
            text.rstrip("\n").count("\n") >= LONG_PASTE_LINES
            or len(text) > LONG_PASTE_CHARACTERS
            or PLACEHOLDER.search(text)
        ):
            text = self.pastes.add(text)
        self.buffer.insert_text(text if before else escape_bang(text))

    def paste_image(self, data: bytes) -> None:
        self.buffer.insert_text(self.pastes.add(save_image(self._images, data)))

    def expand_pastes(self) -> bool:
        if not (texts := self.pastes.texts(draft := self.buffer.text)):
            return False
        self._expanded |= texts
        whole = substitute(draft, texts)
        self.set(whole if draft.startswith("!") else escape_bang(whole))
        return True


def _without_command(text: str) -> str:
    command = SLASH_COMMAND.fullmatch(text)
    return ((command[2] or "") if command else text).strip()


def escape_bang(text: str) -> str:
    """Puts a space before a leading `!`, so that pasted or recalled text cannot run as a shell command."""
    return f" {text}" if text.startswith("!") else text


def read_images(draft: str, pasted: Sequence[Path] = ()) -> list[bytes]:
    """Reads the pasted images, and then those whose paths are in the draft."""
    found = []
    for path in (*pasted, *find_images(PLACEHOLDER.sub("\n", draft))):
        try:
            # An image that is truncated here is too large for a request, which is then refused.
            with path.open("rb") as file:
                data = file.read(MAX_FRAME_IN)
        except OSError as error:
            raise InvalidParams(
                f"Cannot read the image {path} ({error.strerror}), so nothing was sent. "
                "Remove it, or paste it again."
            ) from error
        # A message may well be about a file that is no valid image, which the daemon would refuse.
        if path in pasted or data.startswith(IMAGE_SIGNATURES):
            found.append(data)
    return found


class Completions(Completer):
    def __init__(
        self, commands: Mapping[str, str], find_files: Callable[[str], Awaitable[list[str]]]
    ) -> None:
        self._commands = commands
        self._find_files = find_files

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if re.fullmatch(r"/[\w:-]*", typed := document.text_before_cursor):
            for name, description in self._commands.items():
                if name.startswith((typed[1:], SKILL_PREFIX + typed[1:])):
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
