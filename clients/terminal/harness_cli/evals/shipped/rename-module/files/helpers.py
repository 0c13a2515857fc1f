def title(words):
    return words.strip().title()
