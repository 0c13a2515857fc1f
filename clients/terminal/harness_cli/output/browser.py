"""Opens a link that signs a browser in."""

import html
import webbrowser

from harness_protocol.home import Home


def open_private_link(link: str) -> None:
    """Opens the link through a private file, since other users can read a browser's command line."""
    home = Home.locate()
    home.make_state()
    page = home.state / "sign-in.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">', "utf-8")
    webbrowser.open(page.as_uri())
