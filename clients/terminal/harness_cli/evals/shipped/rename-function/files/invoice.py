from pricing import calc


def calculate_total(lines):
    return sum(calc(gross, discount) for gross, discount in lines)
