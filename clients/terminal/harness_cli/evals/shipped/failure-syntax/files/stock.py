STOCK = {"nails": 120, "screws": 4, "hinges": 0}


def running_low(stock, limit=5)
    return sorted(name for name, count in stock.items() if count < limit)


if __name__ == "__main__":
    print(", ".join(running_low(STOCK)))
