from helpers import title


def banner(words):
    return f"== {title(words)} =="
