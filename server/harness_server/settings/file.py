"""Reads and edits `config.toml`."""

import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol.errors import HarnessError, InvalidParams
from harness_server.common.safe_files import replace_contents
from harness_server.common.text import decode
from harness_server.settings import toml_editing
from harness_server.settings.parsing import NOT_UTF8, parse_toml, settings_error
from harness_server.settings.restrictions import find_problems
from harness_server.settings.schema import Settings
from harness_server.settings.validate import Key, validate


class LoadedSettings(Struct, frozen=True):
    settings: Settings
    values: dict[str, Any]
    warnings: list[str]
    # Describes a restriction that could not be enforced as written.
    error: str | None = None


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._cached: tuple[str, LoadedSettings] | None = None
        self._last_good: Settings | None = None
        self._editing = threading.Lock()

    def load(self) -> LoadedSettings:
        """Returns the file's current settings. Raises `InvalidParams` with the kind `bad_setting`."""
        text = self._read()
        if self._cached is None or self._cached[0] != text:
            self._cached = text, self._parse(text)[0]
        loaded = self._cached[1]
        # A file with such an error still beats the defaults, which have no listener or secret patterns.
        if not loaded.error or not self._last_good:
            self._last_good = loaded.settings
        if loaded.error:
            raise settings_error(self.path, loaded.error)
        return loaded

    def last_good(self) -> Settings:
        """Returns the latest valid settings, for callers that must keep working while the file is broken."""
        with suppress(InvalidParams):
            self.load()
        return self._last_good or Settings()

    def change(self, changes: Mapping[str, Any]) -> LoadedSettings:
        """Sets dotted keys, or removes those whose value is None. Nothing is written unless all is valid."""
        return self._edit({_split_key(name): value for name, value in changes.items()}, {}, private=False)

    def extend(self, keys: Mapping[Key, Any], additions: Mapping[Key, list[Any]], *, private: bool) -> None:
        """Sets keys and adds to lists in one write. With `private`, only its owner can then read the file."""
        self._edit(keys, additions, private=private)

    def _edit(
        self, keys: Mapping[Key, Any], additions: Mapping[Key, list[Any]], *, private: bool
    ) -> LoadedSettings:
        with self._editing:
            text = self._read()
            parse_toml(text, self.path)
            if "\ufffd" in text:
                raise settings_error(
                    self.path, "some characters could not be read, and would be lost. Save the file as UTF-8"
                )
            text = toml_editing.edited(text, keys, additions, self.path)
            loaded, unknown = self._parse(text)
            for stray, warning in unknown.items():
                if any(value is not None and key[: len(stray)] == stray for key, value in keys.items()):
                    raise InvalidParams(warning, kind="bad_setting")
            if loaded.error:
                raise settings_error(self.path, loaded.error)
            try:
                if private:
                    self.path.touch(0o600)
                    self.path.chmod(self.path.stat().st_mode & 0o700)
                replace_contents(self.path, text.encode())
            except OSError as error:
                raise HarnessError(
                    f"Cannot write {self.path}: {error.strerror}. It is unchanged.", kind="storage"
                ) from error
            return loaded

    def _read(self) -> str:
        try:
            return decode(self.path.read_bytes()).replace("\r\n", "\n")
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise settings_error(self.path, f"cannot be read ({error.strerror})") from error

    def _parse(self, text: str) -> tuple[LoadedSettings, dict[Key, str]]:
        values = parse_toml(text, self.path)
        settings, unknown = validate(values, self.path)
        found = find_problems(settings, values, unknown)
        fatal = next((each.message for each in found if each.fatal), None)
        warnings = [f"{self.path}: {each.message}." for each in found]
        if "\ufffd" in text:
            warnings.append(f"{self.path}: {NOT_UTF8}.")
        return LoadedSettings(settings, values, warnings, fatal), unknown


def _split_key(name: str) -> Key:
    nested: Any = {}
    with suppress(ValueError, RecursionError):
        nested = tomllib.loads(f"key = {{ {name} = 0 }}")["key"]
    key: list[str] = []
    while isinstance(nested, dict) and len(nested) == 1:
        part, nested = nested.popitem()
        key.append(part)
    if nested != 0:
        raise InvalidParams(
            f'`{name}` is not a key. Join its parts with dots, and quote odd ones: providers.x.models."a:b".',
            kind="bad_setting",
        )
    return tuple(key)
