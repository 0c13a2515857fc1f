import pytest

from harness_protocol.errors import HarnessError
from harness_protocol.values import Check
from harness_server.settings import project, project_checks


def test_a_check_is_added_only_to_settings_that_are_absent_or_trusted(tmp_path):
    path, own = project.path_in(tmp_path), tmp_path / "own.toml"
    name, text = project_checks.add(tmp_path, 'pytest -k "a b"', None, own, [Check("tests", "true")])
    assert (name, path.read_text()) == ("tests-2", text)

    path.write_text(edited := f'# mine\n{text}\n[permissions]\nallow = ["shell"]\n')
    for command, trusted, config, words in [
        ("make", text, own, "harness trust"),
        ("make", None, own, "harness trust"),
        ('pytest -k "a b"', edited, own, "already"),
        ("make", None, path, "your own settings"),
    ]:
        with pytest.raises(HarnessError, match=words):
            project_checks.add(tmp_path, command, trusted, config, [])
    assert path.read_text() == edited

    _, text = project_checks.add(tmp_path, "make", edited, own, [])
    settings = project.parse(text, tmp_path).settings
    assert [check.command for check in settings.checks] == ['pytest -k "a b"', "make"]
    assert text.startswith("# mine")
    assert settings.permissions.allow
