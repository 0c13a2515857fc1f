"""The saved machines: other daemons that `harness approvals` also asks, and their tokens."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

import harness
from harness.dialer import START_SECONDS
from harness_cli.common import Target
from harness_protocol.errors import HarnessError, InvalidParams, NotFound
from harness_protocol.home import Home

T = TypeVar("T")

LOCAL = "local"
WAIT_SECONDS = 5.0
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)


class _Saved(msgspec.Struct):
    # Given an empty one, `harness.connect` would use another daemon's, from HARNESS_URL or HARNESS_TOKEN.
    url: Annotated[str, msgspec.Meta(min_length=1)]
    token: Annotated[str, msgspec.Meta(min_length=1)]


@dataclass
class Machines:
    """The local daemon and the saved ones, by name. With `--url` or HARNESS_URL, only that daemon."""

    target: Target
    seconds: float = WAIT_SECONDS

    @property
    def _folder(self) -> Path:
        # Neither file tools nor sandboxed commands can read anything in `state/`.
        return Home.locate(self.target.home).state / "machines"

    @property
    def saved(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    @property
    def several(self) -> bool:
        return not (self.target.url or os.environ.get("HARNESS_URL")) and bool(self.saved)

    def check_new(self, name: str) -> None:
        if not _NAME.fullmatch(name) or name == LOCAL:
            raise InvalidParams(f"Name it with up to 63 letters, digits, dots and dashes, and not `{LOCAL}`.")
        if name in self.saved:
            raise InvalidParams(
                f"{name} is already saved. Choose another name, or `harness machines remove` it."
            )

    def save(self, name: str, url: str, token: str) -> None:
        saved = msgspec.convert({"url": url, "token": token}, _Saved)
        Home.locate(self.target.home).make_state()
        self._folder.mkdir(0o700, exist_ok=True)
        with open(
            self._folder / f"{name}.json", "xb", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.write(msgspec.json.encode(saved))

    def forget(self, name: str) -> None:
        self._path(name).unlink()

    def url(self, name: str) -> str:
        return self._read(name).url

    @asynccontextmanager
    async def connect(self, name: str) -> AsyncIterator[harness.Client]:
        """Connects to one machine, and bounds the wait for all that is done with it."""
        opening: AbstractAsyncContextManager[harness.Client]
        if name == LOCAL:
            opening, seconds = self.target.connect(), self.seconds + START_SECONDS
        else:
            saved, seconds = self._read(name), self.seconds
            opening = harness.connect(saved.url, saved.token, name="terminal", patience=0)
        async with bounded(seconds), opening as client:
            yield client

    async def ask_all(
        self, names: list[str], ask: Callable[[harness.Client], Awaitable[T]]
    ) -> AsyncIterator[tuple[str, T | HarnessError]]:
        """Asks machines all at once, and yields each one's answer or error as it comes."""

        async def ask_one(name: str) -> tuple[str, T | HarnessError]:
            try:
                async with self.connect(name) as client:
                    return name, await ask(client)
            except HarnessError as error:
                return name, error

        for answer in asyncio.as_completed([ask_one(name) for name in names]):
            yield await answer

    def _path(self, name: str) -> Path:
        if name not in self.saved:
            raise NotFound(f"No machine is saved as {name}. `harness machines` lists them.")
        return self._folder / f"{name}.json"

    def _read(self, name: str) -> _Saved:
        try:
            return msgspec.json.decode(self._path(name).read_bytes(), type=_Saved)
        except msgspec.DecodeError as error:
            raise InvalidParams(
                f"Its file is damaged. Run `harness machines remove --force {name}`, and add it again."
            ) from error


@asynccontextmanager
async def bounded(seconds: float) -> AsyncIterator[None]:
    """Turns a daemon's silence, or an answer of the wrong shape, into a `HarnessError`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError as error:
        raise harness.Disconnected(f"No answer within {seconds:g} s. Check that its daemon runs.") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        msgspec.MsgspecError,
    ) as error:
        raise HarnessError("Its answer cannot be read. Check its address and its version.") from error
