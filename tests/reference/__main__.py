"""Rewrites the generated parts of the manual."""

from reference.pages import updated_pages

for path, text in updated_pages().items():
    path.write_text(text, encoding="utf-8")
