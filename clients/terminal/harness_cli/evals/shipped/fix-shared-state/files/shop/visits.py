from shop.cart import Cart


def begin_visit():
    return {"cart": Cart()}
