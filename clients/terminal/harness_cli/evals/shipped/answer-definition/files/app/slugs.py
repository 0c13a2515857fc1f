from app.words import slugify


def is_slug(text):
    return slugify(text) == text
