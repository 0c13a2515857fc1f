"""Finds and stores providers' API keys, from `harness login` or from environment variables."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness_protocol.errors import HarnessError
from harness_server.common.safe_files import write_private


@dataclass(frozen=True)
class Key:
    source: str
    value: str = field(repr=False)


class _SavedKey(msgspec.Struct):
    base_url: str
    api_key: str


class Keys:
    def __init__(self, path: Path, daemon_env: Mapping[str, str]) -> None:
        self._path = path
        self._daemon_env = daemon_env
        self._editing = threading.Lock()

    def find(
        self, provider: str, base_url: str, variable: str | None, client_env: Mapping[str, str]
    ) -> Key | None:
        saved = self._read_saved().get(provider)
        sources = {
            "client": client_env.get(variable or ""),
            # A provider's name may now point at another server, which must not receive the old key.
            "login": saved.api_key if saved and saved.base_url == base_url else None,
            "daemon": self._daemon_env.get(variable or ""),
        }
        return next((Key(source, value) for source, value in sources.items() if value), None)

    def saved_values(self) -> list[str]:
        return [saved.api_key for saved in self._read_saved().values()]

    def save(self, provider: str, base_url: str, key: str) -> None:
        with self._editing:
            self._write(self._read_saved() | {provider: _SavedKey(base_url, key)})

    def forget(self, provider: str) -> None:
        with self._editing:
            self._write({name: saved for name, saved in self._read_saved().items() if name != provider})

    def _write(self, saved: dict[str, _SavedKey]) -> None:
        try:
            write_private(self._path, msgspec.json.encode(saved))
        except OSError as error:
            raise HarnessError(
                f"Cannot write {self._path}: {error.strerror}. It is unchanged.", kind="storage"
            ) from error

    def _read_saved(self) -> dict[str, _SavedKey]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, _SavedKey])
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError) as error:
            raise HarnessError(
                f"Cannot read the saved keys in {self._path}. Delete it and run `harness login` again.",
                kind="storage",
            ) from error
