"""The environment variables that a client supplies to its session. Only harmless values are stored."""

import secrets
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct, field

from harness_protocol.errors import InvalidParams
from harness_server.common.text import clean, clip
from harness_server.common.variables import HARMLESS
from harness_server.redaction import classify
from harness_server.redaction.fingerprints import fingerprint, matches_fingerprint
from harness_server.store.values import StoredEnv

_BASICS = ("PATH", "HOME", "USER", "LANG", "TMPDIR")


def checked(env: Mapping[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise InvalidParams(f"`env` has {clip(name, 80)!r}, which cannot be a variable. Leave it out.")
    return {name: value for name, value in env.items() if name != "HARNESS_TOKEN"}


class Environment(Struct):
    values: dict[str, str]
    # Variables that the session had before the daemon restarted, and that no client has supplied since.
    missing: frozenset[str] = frozenset()
    warned: bool = False
    # Whether a client has offered its variables since the restart. If so, the missing ones are gone.
    offered: bool = False
    # Fingerprints of each secret that the session has had, by variable. Empty if a variable held none.
    fingerprints: dict[str, tuple[str, ...]] = field(default_factory=dict)
    salt: str = field(default_factory=lambda: secrets.token_hex(8))

    def __post_init__(self) -> None:
        self.remember({name: value for name, value in self.values.items() if not HARMLESS.fullmatch(name)})

    @classmethod
    def restored(cls, stored: StoredEnv) -> "Environment":
        return cls(dict(stored.kept), frozenset(stored.withheld), fingerprints=stored.fingerprints)

    def stored(self) -> StoredEnv:
        kept = {name: value for name, value in self.values.items() if HARMLESS.fullmatch(name)}
        withheld = (self.values.keys() | self.missing) - kept.keys()
        return StoredEnv(kept, tuple(sorted(withheld)), self.fingerprints)

    def updated(self, values: Mapping[str, str]) -> "Environment":
        merged, missing = self.values | dict(values), self.missing - values.keys()
        return Environment(merged, missing, self.warned, self.offered, self.fingerprints, self.salt)

    def remember(self, values: Mapping[str, str], listed: Sequence[str] = ()) -> None:
        """Fingerprints the secrets among `values`. A `listed` variable is secret whatever its name."""
        # A new dict, since stored records and other threads hold the old one.
        known = dict.fromkeys(values, ()) | self.fingerprints
        for value in classify.secrets_in_env(values, listed):
            if not value.label and not matches_fingerprint(value.text, known[value.name]):
                known[value.name] = (*known[value.name], fingerprint(value.text, self.salt))
        self.fingerprints = known

    def adopt(self, stored: StoredEnv) -> None:
        """Adds the fingerprints stored by a parent or subagent that shares this environment."""
        own = self.fingerprints
        self.fingerprints = own | {
            name: tuple(dict.fromkeys((*own.get(name, ()), *theirs)))
            for name, theirs in stored.fingerprints.items()
        }

    def unrecognizable(self, listed: Sequence[str]) -> set[str]:
        """Returns the lost variables that may be secret but have no fingerprint, as in the first release."""
        unknown = self.missing - self.fingerprints.keys()
        return {name for name in unknown if name in listed or classify.looks_secret(name)}

    def for_commands(self, daemon_env: Mapping[str, str], key_variables: Collection[str]) -> dict[str, str]:
        basics = {name: clean(daemon_env[name]) for name in _BASICS if name in daemon_env}
        return {name: value for name, value in (basics | self.values).items() if name not in key_variables}
