"""Writing skills, as people keep them."""


def write_skill(folder, name, body="Do it.", head=None):
    path = folder / name / "SKILL.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{head or f'description: About {name}'}\n---\n{body}\n")
    return path
