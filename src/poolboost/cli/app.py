"""``poolboost app``: the browser page."""

import click

from poolboost.cli.job import epilog
from poolboost.cli.output import say

EXAMPLES = """
  poolboost app
  poolboost app --port 8765 --no-browser
"""


@click.command("app", epilog=epilog(EXAMPLES))
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=0, help="[default: any free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def command(port: int, no_browser: bool) -> None:
    """Open a page, on this computer only, that leads from a spreadsheet to a report."""
    import threading
    import webbrowser

    from poolboost.app.server import serve

    def announce(address: str) -> None:
        say(f"poolboost is at {address}")
        say("Leave this window open while you work. Ctrl-C stops it and deletes uploads.", err=True)
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(port, announce)
