import shutil

import pytest


@pytest.fixture
def user(box):
    """The user's home folder, which is shared with later tests."""
    yield box.home.parent
    for name in (".harness/skills", ".agents", ".claude", "dotfiles"):
        shutil.rmtree(box.home.parent / name, ignore_errors=True)
