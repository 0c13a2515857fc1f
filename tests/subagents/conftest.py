import pytest

from support.delegating import Cast


@pytest.fixture
def cast(model):
    return Cast(model)
