from shop.prices import price_of


class Cart:
    def __init__(self, items=[]):
        self.items = items

    def add(self, name):
        self.items.append(name)

    def total(self):
        return sum(price_of(name) for name in self.items)
