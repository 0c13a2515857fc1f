def combinations(dice, sides):
    return math.comb(dice + sides - 1, dice)


if __name__ == "__main__":
    print(combinations(2, 6))
