"""Stores paired devices, with only a hash of each one's token."""

import msgspec

from harness_protocol.values import Device
from harness_server.store.database import Database
from harness_server.store.records import digest


class Devices:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, device: Device, token: str) -> None:
        values = device.device_id, digest(token.encode()), msgspec.json.encode(device)
        await self._database.execute("INSERT INTO devices VALUES (?, ?, ?)", *values)

    async def remove(self, device_id: str) -> None:
        await self._database.execute("DELETE FROM devices WHERE id = ?", device_id)

    async def all(self) -> list[Device]:
        return await self._select("ORDER BY rowid")

    async def with_token(self, token: str) -> Device | None:
        return next(iter(await self._select("WHERE token_hash = ?", digest(token.encode()))), None)

    async def _select(self, clause: str, *values: str) -> list[Device]:
        rows = await self._database.query(f"SELECT body FROM devices {clause}", *values)
        return [msgspec.json.decode(body, type=Device) for (body,) in rows]
