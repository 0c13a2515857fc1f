import pytest
from prompt_toolkit.completion import DummyCompleter

from harness import InvalidParams
from harness_cli.chat.composer import Composer, read_images

LOG = "!first\n" + "+line @a.txt\n# note\n" * 10


def composer(home, folder=None):
    made = Composer(home, DummyCompleter(), False)
    made.set_folder(folder and str(folder))
    return made


def recalled(chat):
    return list(chat.buffer.history.load_history_strings())


def test_a_later_chat_recalls_pastes_collapsed_and_images_attached(tmp_path):
    first = composer(tmp_path)
    first.paste(LOG)
    first.paste(" and ")
    first.paste_image(b"the image")
    first.expand_pastes()
    first.take()
    later = composer(tmp_path)
    [draft] = recalled(later)
    assert list(later.pastes.labels(draft).values()) == ["[paste #1: 21 lines]", "[image #1]"]
    assert later.pastes.expand(draft).strip() == f"{LOG} and [image #1]"
    [image] = later.pastes.images(draft)
    assert read_images(draft, [image]) == [b"the image"]
    (tmp_path / "broken.png").write_text("not an image")
    assert read_images(f"repair {tmp_path}/broken.png") == []
    image.unlink()
    with pytest.raises(InvalidParams, match="nothing was sent"):
        read_images(draft, [image])


@pytest.mark.parametrize("start", ["", "/plan "])
def test_text_that_returns_from_the_daemon_or_an_editor_has_its_pastes_again(tmp_path, start):
    chat = composer(tmp_path)
    chat.set(start)
    chat.paste_image(b"the image")
    chat.paste(LOG)
    draft = chat.buffer.text
    chat.set_edited(chat.text.rstrip())
    assert chat.buffer.text == draft
    sent = chat.take().strip()
    assert (chat.draft_of(sent), chat.draft_of(sent.removeprefix(start))) == (draft, draft[-2:])


def test_the_history_has_this_project_first_and_keeps_released_entries(tmp_path):
    (tmp_path / "history").write_text("\n# 2026-01-02 03:04:05.678901\n+old\n+entry\n")
    (tmp_path / "shop/.git").mkdir(parents=True)
    for folder, text in [("shop", "one"), ("shop/web", "two"), ("blog", "three")]:
        chat = composer(tmp_path, tmp_path / folder)
        chat.set(text)
        chat.take()
    assert recalled(composer(tmp_path, tmp_path / "shop")) == ["two", "one", "three", "old\nentry"]
