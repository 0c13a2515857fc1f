from app.words import slugify


def address(title):
    return "/" + slugify(title)
