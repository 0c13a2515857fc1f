import asyncio
from types import SimpleNamespace

from harness_server.api.previews.registry import LINK_SECONDS, Previews

PORTS = ["https://box.example:8443", "https://box.example:8444"]


def job():
    return SimpleNamespace(process=SimpleNamespace(all_exited=asyncio.Event()))


def code(preview, device_id="phone"):
    return preview.link(device_id).partition("=")[2]


async def test_a_link_ends_with_its_time_or_its_device():
    now = [1000]
    previews = Previews(lambda: now[0])
    preview = previews.open(None, job(), 80, PORTS)
    late, revoked = code(preview, "laptop"), code(preview)
    cookies = [preview.claim(code(preview, device)).encode() for device in ("phone", "laptop")]
    previews.revoke("phone")
    assert preview.claim(revoked) is None
    assert [preview.device_of([cookie]) for cookie in cookies] == [None, "laptop"]
    now[0] += LINK_SECONDS + 1
    assert preview.claim(late) is None
    previews.close()


async def test_with_no_address_free_the_least_recently_opened_preview_gives_way():
    previews, jobs = Previews(), [job(), job(), job()]
    first, second = (previews.open(None, each, 80, PORTS) for each in jobs[:2])
    cookie = second.claim(code(second)).encode()
    assert previews.open(None, jobs[0], 80, PORTS) is first
    third = previews.open(None, jobs[2], 80, PORTS)
    assert [first.origin, third.origin] == PORTS
    assert second.device_of([cookie]) is third.device_of([cookie]) is None
    jobs[1].process.all_exited.set()
    await asyncio.sleep(0)
    assert previews.at("box.example:8444") is third
    previews.close()
