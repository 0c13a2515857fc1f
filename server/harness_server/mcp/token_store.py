"""Stores MCP servers' OAuth sign-ins and cached tool listings in `state/mcp`, with blocking I/O."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from harness_protocol.errors import HarnessError
from harness_server.common.safe_files import write_private
from harness_server.mcp.listing import ToolListing
from harness_server.store.records import digest

MAX_LISTINGS = 200


class SignIn(msgspec.Struct, frozen=True):
    """The OAuth client registration and tokens for one server, in the `mcp` package's format."""

    client: dict[str, Any]
    tokens: dict[str, Any]


class TokenStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def sign_in(self, url: str) -> SignIn | None:
        """Loads a server's saved sign-in. Returns None if it is missing or damaged."""
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._sign_in_path(url).read_bytes(), type=SignIn)
        return None

    def tokens(self, url: str) -> list[str]:
        saved = self.sign_in(url) if url else None
        return [saved.tokens.get(name) or "" for name in ("access_token", "refresh_token")] if saved else []

    def save_sign_in(self, url: str, sign_in: SignIn | None) -> None:
        path = self._sign_in_path(url)
        try:
            self._write(path, sign_in) if sign_in else path.unlink(missing_ok=True)
        except OSError as error:
            raise HarnessError(f"Cannot write {path}: {error.strerror}.", kind="storage") from error

    def listing(self, kind: str) -> ToolListing | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._folder / f"tools-{kind}.json").read_bytes(), type=ToolListing)
        return None

    def save_listing(self, kind: str, listing: ToolListing) -> None:
        # The listing is only a cache: without it, the next session waits for the server.
        with suppress(OSError):
            self._write(self._folder / f"tools-{kind}.json", listing)
            by_age = sorted(self._folder.glob("tools-*.json"), key=lambda path: path.stat().st_mtime)
            for path in by_age[:-MAX_LISTINGS]:
                path.unlink()

    def _sign_in_path(self, url: str) -> Path:
        # Keyed by URL, since a name can be reused for another server.
        return self._folder / f"sign-in-{digest(url.encode())}.json"

    def _write(self, path: Path, value: object) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        write_private(path, msgspec.json.encode(value))
