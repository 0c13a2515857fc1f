import pytest
from hypothesis.internal.conjecture import providers

from support.permissions import Project


@pytest.fixture(scope="module", autouse=True)
def _no_borrowed_constants():
    """Hypothesis would parse every loaded module for values to try, and no setting stops it.

    That takes seconds in each worker, and makes the examples depend on which tests have been imported.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)
        yield


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("user").resolve())
