"""Prose, and how a client shows it. None means as it is."""

CASES = {
    "⚠️ 1️⃣ ❤️‍🔥 👩🏽‍💻 10\xa0MB 5\u202fkg": None,
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f": None,
    "שלום\u200f, می\u200cخورم": None,
    "a\u202eb\u2066c\x1b": r"a\u202eb\u2066c\x1b",
    "🏴\U000e0072\U000e006d\U000e007f": r"🏴\U000e0072\U000e006d\U000e007f",
    "pass\u200dword a\ufe0f": r"pass\u200dword a\ufe0f",
    "⚠\ufe0f\ufe0f\ufe01 م\u200c\u200d\u200f": "⚠\ufe0f\\ufe0f\\ufe01 م\u200c\\u200d\\u200f",
}
