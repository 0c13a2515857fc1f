"""Handlers for pairing, listing and revoking devices."""

import asyncio

from msgspec import Raw
from msgspec.structs import replace

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.values import Device
from harness_server.api import admission
from harness_server.api.access import CODE_SECONDS
from harness_server.api.caller import Caller, handles
from harness_server.store.records import now


@handles(m.DEVICE_PAIR)
async def pair(caller: Caller, params: p.Pair) -> r.Pairing:
    await caller.daemon.listeners.open_web()
    origin = None if params.origin is None else await admission.admit(caller.daemon, params.origin)
    code = caller.daemon.access.offer(params.name, params.role, caller.actor.device_id, origin)
    return r.Pairing(code, f"{caller.daemon.web_address()}/#code={code}", now(CODE_SECONDS))


@handles(m.DEVICE_LIST)
async def list_devices(caller: Caller, params: p.Params) -> r.DeviceList:
    connected = set(caller.daemon.access.connections.values())
    found = await caller.services.store.devices.all()
    return r.DeviceList([replace(device, connected=device.device_id in connected) for device in found])


@handles(m.ORIGIN_LIST)
async def list_origins(caller: Caller, params: p.Params) -> r.OriginList:
    return r.OriginList(admission.admitted(caller.daemon))


@handles(m.ORIGIN_WITHDRAW)
async def withdraw_origin(caller: Caller, params: p.WithdrawOrigin) -> r.DeviceList:
    origin = await admission.withdraw(caller.daemon, params.origin)
    caller.daemon.access.withdraw_codes(origin)
    paired = [device for device in await caller.services.store.devices.all() if device.origin == origin]
    for device in paired:
        await revoke(caller, p.RevokeDevice(device.device_id))
    return r.DeviceList(paired)


@handles(m.DEVICE_LEAVE)
async def leave(caller: Caller, params: p.Params) -> Device | Raw:
    return await revoke(caller, p.RevokeDevice(caller.actor.device_id))


@handles(m.DEVICE_REVOKE)
async def revoke(caller: Caller, params: p.RevokeDevice) -> Device:
    device = await caller.daemon.access.revoke(params.device_id)
    caller.daemon.previews.revoke(device.device_id)
    for hang_up, device_id in list(caller.daemon.access.connections.items()):
        if device_id == device.device_id:
            # A device that revokes itself gets its reply first.
            asyncio.get_running_loop().call_later(0.1 if device_id == caller.actor.device_id else 0, hang_up)
    return device
