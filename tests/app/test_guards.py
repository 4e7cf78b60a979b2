"""The app that these tests start answers only its own page, and keeps nothing."""

import http.client
import socket
import stat
import sys
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest
from app_help import running_app

from poolboost.data.limits import MAX_FILE_BYTES

pytestmark = pytest.mark.xdist_group("app")
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def ask(app, path="", headers=(), method="GET", body=None):
    """A path that does not start with a slash follows the token."""
    address = urlsplit(app.address)
    with closing(http.client.HTTPConnection(address.hostname, address.port, timeout=60)) as line:
        line.request(method, path if path[:1] == "/" else address.path + path, body, dict(headers))
        with line.getresponse() as response:
            return response


def uploads_of(visitor):
    return f"tabs/{visitor.page.get_attribute('[data-tab]', 'data-tab')}/uploads"


@pytest.mark.parametrize(
    ("path", "headers", "welcome"),
    [("", {}, 200), ("static/app.js", {}, 200), ("websocket/", WEBSOCKET, 101)],
)
def test_token_host_and_origin_are_all_needed(app, path, headers, welcome):
    address = urlsplit(app.address)
    assert ask(app, path, headers | {"Origin": f"http://{address.netloc}"}).status == welcome
    for token in ["", address.path[:-2], address.path[:-1] + "x", "/%C3%A9"]:
        assert ask(app, f"{token}/{path}", headers).status == 403
    for foreign in [
        {"Host": f"elsewhere.invalid:{address.port}"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": f"http://127.0.0.1:{address.port - 1}"},
        {"Origin": "null"},
    ]:
        assert ask(app, path, headers | foreign).status == 403


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's table of sockets")
def test_it_listens_on_the_loopback_address_only(app):
    port = f":{urlsplit(app.address).port:04X}"
    with open("/proc/net/tcp") as table:
        sockets = [line.split() for line in table]
    [host] = [one[1][:8] for one in sockets if one[1].endswith(port) and one[3] == "0A"]
    assert socket.inet_ntoa(int(host, 16).to_bytes(4, sys.byteorder)) == "127.0.0.1"


def test_the_page_may_load_nothing_from_elsewhere(app):
    response = ask(app)
    assert response.headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert response.headers["Cache-Control"] == "no-store"


def test_an_upload_chooses_no_path_and_obeys_the_limit(app, visitor):
    uploads = uploads_of(visitor)
    [folder] = app.temporary.glob(f"poolboost-*/{uploads.split('/')[1]}")
    assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o700
    for name in ["../../up.csv", str(app.temporary / "up.csv"), "..\\up.csv", "..", "results"]:
        assert ask(app, f"{uploads}/tests?name={quote(name)}", (), "PUT", b"mark").status == 204
        [kept] = [p for p in app.temporary.rglob("*") if p.is_file() and p.read_bytes() == b"mark"]
        assert (kept.parent, kept.name != "results") == (folder, True)
    assert ask(app, f"{uploads}/workbook", (), "PUT", b"").status == 404
    assert ask(app, f"{uploads}/data", {"Content-Length": MAX_FILE_BYTES + 1}, "PUT").status == 400
    assert ask(app, f"{uploads}/settings", (), "PUT", iter([b"#" * 1_000_001])).status == 400
    assert list(folder.iterdir()) == [kept]


def test_a_settings_file_chooses_no_path(visitor):
    mine = visitor.folder
    (mine / "kept.toml").write_text(
        f"data = '{mine}/absent.csv'\nsize = 'count'\nresult = 'virus'\nse = 1\nsp = 1\n"
        f"[prevalence]\nout = '{mine}/out.csv'\nworkbook = '{mine}/out.xlsx'"
    )
    visitor.upload("traps.csv")
    visitor.upload("kept.toml", "Load saved choices")
    visitor.run("Prevalence", {})
    assert b"estimate" in visitor.download("prevalence.csv")
    assert not list(mine.glob("out.*"))


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_the_private_folder_goes_however_the_app_is_stopped(app, tmp_path, stop):
    with running_app(tmp_path) as own:
        assert urlsplit(own.address).path != urlsplit(app.address).path
        assert ask(own).status == 200
        [folder] = tmp_path.iterdir()
        (folder / "upload.csv").write_text("records")
        getattr(own.process, stop)()
        own.process.stdout.read()  # Until the workers, which share it, have gone too.
    assert not folder.exists()
