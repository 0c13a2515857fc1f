"""Restrictions in a project's files for other agents that sessions do not follow."""

from harness_server.sessions.config import unread_settings
from harness_server.sessions.config.claude_files import SettingsFile
from harness_server.settings.claude_settings import convert


def test_each_is_named_until_a_comment_names_it(tmp_path):
    (tmp_path / ".codex/rules").mkdir(parents=True)
    text = '{"sandbox": {"filesystem": {"denyRead": ["./private"], "denyWrite": []}, "network": 1}}'
    files = [SettingsFile(tmp_path, "settings.json", settings=convert(text, tmp_path))]
    [warning] = unread_settings.warnings(files, tmp_path, "")
    assert "follow `sandbox.filesystem.denyRead` in settings.json, `.codex/rules`." in warning
    assert not list(unread_settings.warnings(files, tmp_path, "# sandbox.filesystem.denyRead, .codex/rules"))
