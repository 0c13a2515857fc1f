import pytest

from harness_cli.chat.key_encodings import KeyTranslator

PASTE = "\x1b[200~\x1b[31mred\x1b[13;2u\x1b[201~"
KEYS = {
    "shift-enter": ("\x1b[13;2u\x1b[27;2;13~", "\n\n"),
    "ctrl-enter and alt-enter": ("\x1b[27;5;13~\x1b[13;3u", "\n\n"),
    "enter with num lock, and the keypad's": ("\x1b[13;129u\x1b[57414u", "\r\r"),
    "a release": ("\x1b[13;1:3u", ""),
    "ctrl-c, also in Cyrillic": ("\x1b[99;5u\x1b[27;5;99~\x1b[1089::99;5u", "\x03" * 3),
    "esc": ("\x1b[27u", "\x1b"),
    "shift-tab": ("\x1b[9;2u\x1b[Z", "\x1b[Z" * 2),
    "shifted text": ("\x1b[32;2u\x1b[27;2;65~\x1b[49:33;2u", " A!"),
    "word keys": ("\x1b[127;5u\x1b[98;3u", "\x1b\x7f\x1bb"),
    "arrows with caps lock": ("\x1b[1;65A\x1b[1;69D\x1b[3;65~", "\x1b[A\x1b[1;5D\x1b[3~"),
    "keys with no meaning": ("\x1b[109;5u\x1b[49;5u\x1b[120;3u\x1b[107;9u\x1b[57376u\x1b[99999999u", ""),
    "reports": ("\x1b[I\x1b[?1u\x1b[?62;4c", ""),
    "legacy keys": ("a\x1b[A\x1bOP\x1b[[A\x1b[5~\x1b\r", "a\x1b[A\x1bOP\x1b[[A\x1b[5~\x1b\r"),
    "a paste": (f"{PASTE}\x1b[13;2u", f"{PASTE}\n"),
}


@pytest.mark.parametrize("name", KEYS)
def test_keys_become_their_legacy_bytes_wherever_the_input_is_cut(name):
    sent, legacy = KEYS[name]
    for cut in range(len(sent)):
        keys = KeyTranslator()
        assert keys.feed(sent[:cut]) + keys.feed(sent[cut:]) + keys.flush() == legacy


def test_a_pause_releases_esc_but_not_half_a_sequence():
    keys = KeyTranslator()
    assert (keys.feed("\x1b"), keys.flush()) == ("", "\x1b")
    assert (keys.feed("\x1b[13;"), keys.flush(), keys.feed("2u")) == ("", "", "\n")
