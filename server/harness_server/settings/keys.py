"""Providers' keys: those saved by `harness login`, and those in an environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness_protocol.errors import HarnessError
from harness_server.files import write_private


@dataclass(frozen=True)
class Key:
    source: str
    value: str = field(repr=False)


class Keys:
    def __init__(self, path: Path, daemon_env: Mapping[str, str]) -> None:
        self._path = path
        self._daemon_env = daemon_env

    def find(self, provider: str, variable: str | None, client_env: Mapping[str, str]) -> Key | None:
        places = {
            "client": client_env.get(variable or ""),
            "login": self._saved().get(provider),
            "daemon": self._daemon_env.get(variable or ""),
        }
        return next((Key(source, value) for source, value in places.items() if value), None)

    def save(self, provider: str, key: str | None) -> None:
        saved = {name: value for name, value in (self._saved() | {provider: key}).items() if value}
        try:
            write_private(self._path, msgspec.json.encode(saved))
        except OSError as error:
            raise HarnessError(
                f"Cannot write {self._path}: {error.strerror}. The key was not saved.", kind="storage"
            ) from error

    def _saved(self) -> dict[str, str]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, str])
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError) as error:
            raise HarnessError(
                f"Cannot read the saved keys in {self._path}. Delete it and run `harness login` again.",
                kind="storage",
            ) from error
