"""How long a failed request waits, and when the waiting ends."""

import time

import pytest

from harness_server.providers.conversation import UnavailableError
from support.model_server import Fail

RESETS = {
    "x-ratelimit-remaining-requests": "9",
    "x-ratelimit-reset-requests": "4m",
    "x-ratelimit-remaining-tokens": "0",
    "x-ratelimit-reset-tokens": "1m2.5s",
}
PAST = {
    "anthropic-ratelimit-tokens-remaining": "0",
    "anthropic-ratelimit-tokens-reset": "2020-01-01T00:00:00Z",
}
PER_MINUTE = "on tokens per minute (TPM): Limit 6000, Used 5000, Requested 1400. Please try again in 4.77s."


async def test_a_wait_is_read_wherever_the_server_names_it(bench):
    soon = {"metadata": {"headers": {"X-RateLimit-Reset": str(round(time.time() + 200) * 1000)}}}
    for failure, wait in [
        (Fail(429, headers={"retry-after": "7"}), 7),
        (Fail(529, headers={"retry-after-ms": "1500", "retry-after": "2"}), 1.5),
        (Fail(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}), 0),
        (Fail(400, headers={"retry-after": "1", "x-should-retry": "true"}), 1),
        (Fail(408, headers={"retry-after": "nan"}), pytest.approx(0.45, abs=0.06)),
        (Fail(429, error={"details": [{"links": []}, {"retryDelay": "37s"}]}), 37),
        (Fail(429, "Please try again in 11.054s. Visit the docs."), 11.054),
        (Fail(429, "Please try again in 1m30s."), 90),
        (Fail(429, "Please try again in 250ms."), 0.25),
        (Fail(429, "Please retry after 2 minutes."), 120),
        (Fail(429, "Too many tokens, please wait 20 seconds"), 20),
        (Fail(413, PER_MINUTE, error={"code": "rate_limit_exceeded"}), 4.77),
        (Fail(400, error={"code": "tool_use_failed"}), pytest.approx(0.45, abs=0.06)),
        (Fail(429, headers=RESETS), 62.5),
        (Fail(429, headers=PAST), 0),
        (Fail(429, error=soon), pytest.approx(150, abs=51)),
    ]:
        bench.waits.clear()
        await bench.step(failure, "ok")
        assert bench.waits == [wait], failure


@pytest.mark.parametrize("failure", [Fail(529, "Overloaded"), Fail(429, headers={"retry-after": "0"})])
async def test_a_busy_server_is_waited_for_five_minutes_with_few_warnings(bench, server, failure):
    server.respond = lambda _: failure
    assert isinstance(await bench.failure(), UnavailableError)
    assert 300 <= sum(bench.waits) <= 330
    assert "for up to 5 minutes" in bench.retries[0]
    assert 3 <= len(bench.retries) <= 6


async def test_the_retries_setting_bounds_the_wait_for_a_busy_server_too(bench, server):
    bench.use(retries=1)
    server.respond = lambda _: Fail(529)
    assert isinstance(await bench.failure(), UnavailableError)
    assert len(server.requests) == 2
