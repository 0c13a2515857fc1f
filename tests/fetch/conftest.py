import pytest

from support.site import Site


@pytest.fixture
def site():
    with Site() as running:
        yield running
