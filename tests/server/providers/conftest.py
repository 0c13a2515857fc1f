import pytest

from support.model_bench import Bench
from support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
async def bench(server):
    bench = Bench(server)
    yield bench
    await bench.providers.close()


@pytest.fixture(params=["chat", "responses", "anthropic"])
def api(request, bench):
    """Runs the test once for each format."""
    bench.use(api=request.param)
    return request.param
