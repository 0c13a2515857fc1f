CENTS = {"tea": 350, "cake": 425}


def price_of(name):
    return CENTS[name]
