"""Authenticates clients: tokens, pairing codes, and a rate limit on wrong guesses."""

import hmac
import re
import secrets
import time
from collections import deque
from collections.abc import Callable

import structlog
from msgspec import Struct

from harness_protocol.errors import Forbidden, HarnessError, InvalidParams, NotFound, Overloaded, Unauthorized
from harness_protocol.results import Claimed, Offer
from harness_protocol.values import Device, Role
from harness_server.store.devices import Devices
from harness_server.store.records import digest, new_id, now

log = structlog.get_logger()

CODE_SECONDS = 300
MAX_WRONG = 10
WRONG_SECONDS = 60
# No letter or digit that looks like another.
_ALPHABET = "ABCDEFGHJKMNPQRSTVWXYZ23456789"
OWNER = Device("owner", "owner", "owner", "")


class _PairingCode(Struct, frozen=True):
    name: str
    role: Role
    by: str
    until: float
    origin: str | None


class Access:
    def __init__(self, devices: Devices, owner_token: str, clock: Callable[[], float] = time.time) -> None:
        self._devices = devices
        self._owner_token = owner_token
        self._clock = clock
        self._codes: dict[str, _PairingCode] = {}
        # The latest wrong guesses: "token" or "code", the peer's address, and the time.
        self._wrong: deque[tuple[str, str, float]] = deque(maxlen=100 * MAX_WRONG)
        self._revoked: set[str] = set()
        # For each open connection, the callback that closes it and its device's id.
        self.connections: dict[Callable[[], None], str] = {}

    async def identify(self, token: str, peer: str, foreign_origin: str | None = None) -> Device:
        """Returns a token's device, if it is used from where it was paired."""
        device = await self._device_of(token, peer)
        if device.origin != foreign_origin:
            raise Unauthorized("The token was paired for another page. Pair this one.", kind="wrong_origin")
        return device

    async def _device_of(self, token: str, peer: str) -> Device:
        # A valid token is never rate-limited, so nobody can lock the owner out.
        if hmac.compare_digest(token.encode(), self._owner_token.encode()):
            return OWNER
        if (device := await self._devices.with_token(token)) and not self.is_revoked(device.device_id):
            return device
        self._refuse_if_guessing("token", peer)
        raise self._wrong_guess(
            "token", peer, "The token is missing, wrong or revoked. `harness pair` lets a device in."
        )

    def offer(self, name: str, role: Role, by: str, origin: str | None = None) -> str:
        code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3))
        self._codes = {key: offer for key, offer in self._codes.items() if offer.until > self._clock()}
        self._codes[_key(code)] = _PairingCode(name, role, by, self._clock() + CODE_SECONDS, origin)
        return code

    def withdraw_codes(self, origin: str) -> None:
        self._codes = {key: offer for key, offer in self._codes.items() if offer.origin != origin}

    def peek(self, code: str, peer: str, origin: str | None = None) -> Offer:
        offer = self._valid_offer(code, peer, origin)
        return Offer(offer.name, offer.role)

    def _valid_offer(self, code: str, peer: str, origin: str | None) -> _PairingCode:
        self._refuse_if_guessing("code", peer)
        offer = self._codes.get(_key(code))
        if not offer or offer.until < self._clock() or self.is_revoked(offer.by):
            raise self._wrong_guess(
                "code", peer, "That code is wrong, used or over five minutes old. Get a new one."
            )
        if offer.origin not in (None, origin):
            raise Forbidden(
                f"That link is for the page at {offer.origin}. Paste it there, under Device.",
                kind="wrong_origin",
            )
        return offer

    async def claim(
        self, code: str, peer: str, origin: str | None = None, *, foreign: bool = False
    ) -> Claimed:
        """Uses up a code. If the page's `origin` is `foreign`, the token works only from there."""
        offer = self._valid_offer(code, peer, origin)
        del self._codes[_key(code)]
        device = Device(new_id(), offer.name, offer.role, now(), offer.by, origin=origin if foreign else None)
        token = secrets.token_urlsafe(32)
        await self._devices.add(device, token)
        log.info("paired", device_id=device.device_id, name=device.name, role=device.role, peer=peer)
        return Claimed(token, device.device_id)

    async def revoke(self, prefix: str) -> Device:
        found = [device for device in await self._devices.all() if device.device_id.startswith(prefix)]
        if not found:
            raise NotFound(f"There is no device {prefix}. `harness devices` lists them.")
        if len(found) > 1:
            raise InvalidParams(
                f"Several devices start with {prefix}. Give more of the id.", kind="ambiguous"
            )
        await self._devices.remove(found[0].device_id)
        self._revoked.add(found[0].device_id)
        log.info("revoked", device_id=found[0].device_id, name=found[0].name)
        return found[0]

    def is_revoked(self, device_id: str) -> bool:
        return device_id in self._revoked

    def _refuse_if_guessing(self, what: str, peer: str) -> None:
        since = self._clock() - WRONG_SECONDS
        if sum(guess[:2] == (what, peer) and guess[2] > since for guess in self._wrong) >= MAX_WRONG:
            raise Overloaded(f"Too many wrong {what}s. Wait a minute, and try again.", kind="rate_limited")

    def _wrong_guess(self, what: str, peer: str, message: str) -> HarnessError:
        self._wrong.append((what, peer, self._clock()))
        log.warning(f"refused a {what}", peer=peer)
        return Unauthorized(message)


def _key(code: str) -> str:
    return digest(re.sub(r"[\s-]", "", code).upper().encode())
