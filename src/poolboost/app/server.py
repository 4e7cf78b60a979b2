"""The server: on the loopback address, behind a token, with a private folder for uploads."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from poolboost.app import tasks
from poolboost.app.choices import TabChoices
from poolboost.app.guard import LOOPBACK, Guard
from poolboost.app.processes import Workers
from poolboost.app.tab import Tab
from poolboost.errors import InputError

_HERE = Path(__file__).parent
_SECONDS_TO_STOP = 1


def serve(port: int, announce: Callable[[str], None]) -> None:
    """Serve until stopped. ``announce`` is given the address once it can be opened."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Cannot use port {port}: {reason}. Choose another `port=`.") from error
    for name in {"SIGTERM", "SIGHUP", "SIGBREAK"} & set(vars(signal)):
        signal.signal(getattr(signal, name), lambda *_: sys.exit())  # So that we tidy up.
    with (
        suppress(KeyboardInterrupt),
        listener,
        tempfile.TemporaryDirectory(prefix="poolboost-") as folder,
        closing(Workers(Path(folder), tasks.prepare)) as workers,
    ):
        _run(listener, lambda: Tab(Path(folder), workers, TabChoices()), announce)


def _run(
    listener: socket.socket, new_tab: Callable[[], Tab], announce: Callable[[str], None]
) -> None:
    os.environ["SHINY_OTEL_COLLECT"] = "none"  # Shiny records telemetry for any listening agent.
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import FileResponse
    from starlette.routing import Mount, Route
    from starlette.staticfiles import StaticFiles

    from poolboost.app.session import shiny_app
    from poolboost.app.transfers import ROUTES

    tabs: dict[str, Tab] = {}
    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    routes = [
        *ROUTES,
        Route("/report.css", lambda _: FileResponse(_HERE.parent / "report" / "page.css")),
        Mount("/static", StaticFiles(directory=_HERE / "static")),
        Mount("/", shiny_app(tabs, new_tab)),
    ]
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)])
    app.state.tabs = tabs
    config = uvicorn.Config(
        Guard(app, token, port),
        lifespan="off",
        log_level="error",
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_STOP,
        ws_ping_timeout=None,  # A computer that sleeps comes back to a working page.
    )
    announce(f"http://{LOOPBACK}:{port}/{token}/")
    server = uvicorn.Server(config)
    # Connections that are cut by stopping are no fault, and should print no traceback.
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
    server.run([listener])
