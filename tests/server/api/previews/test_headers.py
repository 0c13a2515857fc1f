import time

import pytest

from harness_server.api.previews import headers, origins
from harness_server.api.previews.registry import Preview


def preview(pattern):
    return Preview(None, None, 5173, origins.generate(pattern), pattern, time.time)


def pairs(**given):
    return [(name.replace("_", "-").encode(), value.encode()) for name, value in given.items()]


@pytest.mark.parametrize("pattern", ["https://box.example:8443", "https://*.box.example"])
def test_on_a_shared_name_a_job_gets_only_the_cookies_that_it_set(pattern):
    shared = preview(pattern)
    credential = headers.sign_in_cookie(shared, "secret").partition(";")[0]
    for cookie in ("own=1; Path=/", "sso=guess", credential):
        headers.for_browser(shared, pairs(set_cookie=cookie))
    sent = pairs(cookie=f"sso=real; own=1; {credential}; __Host-harness-preview-1=other")
    assert headers.for_job(shared, sent) == pairs(cookie="own=1")
    assert headers.credentials(shared, sent) == [b"secret"]


def test_a_job_is_told_nothing_of_the_public_address_or_the_user():
    shared = preview("https://box.example:8443")
    own = {"origin": shared.origin, "referer": f"{shared.origin}/a"}
    sent = pairs(**own, x_forwarded_host="box.example", tailscale_user_login="me", accept="*/*")
    expected = pairs(origin="http://localhost:5173", referer="http://localhost:5173/a", accept="*/*")
    assert headers.for_job(shared, sent) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (pairs(set_cookie="a=1; Domain=box.example; Path=/"), pairs(set_cookie="a=1; Path=/")),
        (pairs(set_cookie="__Host-harness-preview-8443=x"), []),
        (pairs(x_accel_redirect="/", clear_site_data='"*"', strict_transport_security="max-age=0"), []),
        (pairs(cache_control="public, max-age=1000"), []),
        (pairs(location="http://127.0.0.1:5173/a?b"), pairs(location="https://box.example:8443/a?b")),
        (pairs(location="http://localhost:51730/"), pairs(location="http://localhost:51730/")),
    ],
)
def test_a_response_stays_within_its_origin(given, expected):
    found = headers.for_browser(preview("https://box.example:8443"), given)
    assert found == [*expected, *pairs(cache_control="private, no-cache")]
