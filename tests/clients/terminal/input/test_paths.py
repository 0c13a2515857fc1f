import pytest

from harness_cli.input.paths import find_images, find_mentions, path_argument, rewrite_dropped

SHOT = "Screenshot 2026-01-02 at 3.04.05\u202fPM.png"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    for name in (SHOT, "it's (1).JPG", "shop/a.png", "shop/my notes.txt", "other notes.txt"):
        (tmp_path / name).write_text("text")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path


def test_an_image_is_found_however_its_path_is_written(home):
    for written, name in {
        f"{home}/{SHOT} ".replace(" ", "\\ ", 3): SHOT,
        f"what's in '{home}/{SHOT}'?": SHOT,
        f'"~/{SHOT}"': SHOT,
        f"see ~/{SHOT}, please".replace("\u202f", " "): SHOT,
        (home / SHOT).as_uri(): SHOT,
        "'../it'\\''s (1).JPG' ": "it's (1).JPG",
        "~/it\\'s\\ \\(1\\).JPG": "it's (1).JPG",
        "look (`a.png`).": "shop/a.png",
        f"看{home}/shop/a.png": "shop/a.png",
        "a.png.bak data.png other/a.png @a.png \0.png": None,
    }.items():
        assert [path.resolve() for path in find_images(written)] == ([home / name] if name else []), written


def test_mentions_and_arguments_take_the_same_forms(home):
    for written in ("my\\ notes.txt", "'my notes.txt'", '"my notes.txt"'):
        assert "my notes.txt" in find_mentions(f"read @{written}, please")
        assert path_argument(f"{written} ") == "my notes.txt"
    assert path_argument("~/new\\ file.md") == f"{home}/new file.md"


def test_dropped_files_lose_their_escapes_and_other_pastes_stay(home):
    dropped = f"{home}/shop/my\\ notes.txt {(home / 'other notes.txt').as_uri()} "
    assert rewrite_dropped(dropped) == f'@"my notes.txt" "{home}/other notes.txt" '
    assert [rewrite_dropped(text) for text in (f"{home} is full", "/help", "my notes.txt")] == [None] * 3
