"""Which other origins' pages may connect, and where their tokens work."""

import pytest
from websockets.asyncio.client import unix_connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

PAGE, OTHER = "https://page.example", "https://other.example"
PREVIEW = "http://preview-0123456789abcdef.localhost:7420"


async def sign_in(box, token, origin):
    rpc = await box.socket(origin=origin)
    return rpc, {"token": token, "protocol": 1, "client": {"name": "web"}}


async def test_an_owner_admits_and_withdraws_an_origin_and_its_tokens_work_only_there(own_box):
    box = own_box
    settings = 'server.listen = "127.0.0.1:0"\nserver.preview_urls = ["https://jobs.example"]\n'
    box.configure(f'{settings}server.allowed_origins = ["{OTHER}:443/", "{PREVIEW}", "https://jobs.example"]')
    owner = await box.rpc()
    for origin in (PAGE, PREVIEW, "https://jobs.example", "null", ""):
        with pytest.raises(InvalidStatus):
            await box.socket(origin=origin)
    async with unix_connect(box.address["socket"], "ws://localhost/rpc?refusal=close", origin=PAGE) as socket:
        await socket.wait_closed()
        assert socket.close_code == 4403
    for origin in (PREVIEW, "https://jobs.example", "https://*.example", "page.example", "http://[", ""):
        assert origin in (await owner.error("device/pair", name="n", role="viewer", origin=origin)).message

    code = box.json("pair", "--origin", "HTTPS://Page.example/app/#inbox")["code"]
    assert box.json("devices", "origins") == [OTHER, PAGE]
    for origin in (OTHER, None):
        assert (
            await (await box.socket(origin=origin)).error("device/claim", code=code)
        ).kind == "wrong_origin"
    page = await box.socket(origin=PAGE)
    assert await page.call("device/peek", code=code) == {"name": "phone", "role": "approver"}
    token = (await page.call("device/claim", code=code))["token"]
    for used, origin in [(token, OTHER), (token, "http://localhost"), (token, None), (box.token, PAGE)]:
        rpc, params = await sign_in(box, used, origin)
        assert (await rpc.error("initialize", **params)).kind == "wrong_origin"
    rpc, params = await sign_in(box, token, PAGE)
    await rpc.call("initialize", **params)

    assert "Revoked phone" in box.cli("devices", "withdraw", PAGE).stderr
    assert await owner.call("origin/list") == {"origins": [OTHER]}
    other = await box.socket(origin=OTHER)
    box.configure(settings)
    for cut_off in (rpc, other):
        with pytest.raises(ConnectionClosed):
            await cut_off.call("daemon/status")
