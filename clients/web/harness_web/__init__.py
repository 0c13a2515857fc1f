"""The web app. It is all in `static/`, which the daemon serves as it is."""
