UNITS = {"s": 1, "m": 60}


def parse(text):
    return int(text[:-1]) * UNITS[text[-1]]
