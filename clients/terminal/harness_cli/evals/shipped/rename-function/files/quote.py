import pricing


def quote(gross):
    return pricing.calc(gross, 5)
