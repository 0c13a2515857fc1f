import pytest

from harness_protocol.errors import InvalidParams
from harness_server.settings.file import SettingsFile

TEXT = '# café\nmodel = "mine/é"\n[limits]\nsteps = 5\n'


@pytest.fixture
def file(tmp_path):
    return SettingsFile(tmp_path / "config.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_editors_save_it(file, encoding, newline):
    file.path.write_text(TEXT, encoding, newline=newline)
    loaded = file.load()
    assert (loaded.settings.model, loaded.settings.limits.steps, loaded.warnings) == ("mine/é", 5, [])
    file.change({"limits.steps": 6})
    assert file.path.read_text() == TEXT.replace("5", "6")


def test_a_legacy_encoding_is_named_and_not_rewritten(file):
    file.path.write_text(TEXT, "cp1252")
    assert "UTF-8" in file.load().warnings[0]
    with pytest.raises(InvalidParams, match="UTF-8"):
        file.change({"limits.steps": 6})
    assert file.path.read_text("cp1252") == TEXT


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('model = "gpt"', "`model` .* provider/model"),
        ("limits.steps = 0", "`limits.steps` .* whole number, 1 or more"),
        ('permissions.deny = ["read(*.{pem,key})"]', "`permissions.deny` .* no {a,b}"),
        ("limits.steps = true", "`limits.steps`"),
        ("limits.cost = nan", "`limits.cost`"),
        ("limits = 3", "`limits` .* a table"),
        ('providers.x.api = "grpc"', '`providers.x.api` .* "anthropic", "chat", "responses"'),
        ('providers.x.base_url = "localhost:1"', "http://"),
        ("providers.x.prices.input = 1", "needs `output`"),
        ("model = 2026-01-01", "`model`"),
        ("model = “a/b”", "line 1"),
        pytest.param("model = " + "[" * 2000, "nested too deeply", id="deep"),
        pytest.param("limits.steps = " + "9" * 5000, "digits", id="long"),
    ],
)
def test_a_bad_value_names_file_key_and_what_is_allowed(file, text, words):
    file.path.write_text(text)
    with pytest.raises(InvalidParams, match=f"config.toml: .*{words}"):
        file.load()


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ('modle = "a/b"', "model"),
        ("days = 3", "retention.days"),
        ('providers.x.url = ""', "providers.x.base_url"),
    ],
)
def test_an_unknown_key_names_the_nearest(file, text, nearest):
    file.path.write_text(text)
    assert [warning.endswith(f"`{nearest}`.") for warning in file.load().warnings] == [True]


def test_a_change_can_fix_a_bad_value(file):
    file.path.write_text("limits.steps = 0")
    assert file.change({"limits.steps": 1}).settings.limits.steps == 1
