"""Uploads and downloads. The browser names a tab and a role or a number, and never a path."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from poolboost.app.choices import job_settings
from poolboost.app.tab import Tab
from poolboost.data import limits
from poolboost.errors import InputError
from poolboost.workflows.settings.file import LARGEST_SETTINGS_FILE

# A report may show itself, and do nothing else.
_INERT = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def _tab(request: Request) -> Tab:
    tabs: dict[str, Tab] = request.app.state.tabs
    if request.path_params["tab"] not in tabs:
        raise HTTPException(404)
    return tabs[request.path_params["tab"]]


async def _upload(request: Request) -> Response:
    tab, role = _tab(request), request.path_params["role"]
    setting = job_settings(tab.form_job).get(role)
    if role != "settings" and (setting is None or not setting.is_input):
        raise HTTPException(404)
    name, scratch = request.query_params.get("name", role), tab.scratch_file()
    limit = LARGEST_SETTINGS_FILE if role == "settings" else limits.MAX_FILE_BYTES
    tab.message = tab.complaint = ""
    try:
        await _save(request, scratch, limit)
        if role == "settings":
            tab.load_settings(scratch.read_bytes(), name)
        else:
            tab.receive(role, name, scratch)
    except (InputError, OSError, ClientDisconnect) as error:
        tab.complaint = f"{name} was not loaded. {error}"
        return Response(tab.complaint, 400, media_type="text/plain")
    finally:
        scratch.unlink(missing_ok=True)
    return Response(status_code=204)


async def _save(request: Request, path: Path, limit: int) -> None:
    too_large = InputError(f"It is larger than the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    with path.open("xb") as file:
        async for chunk in request.stream():
            if file.tell() + len(chunk) > limit:
                raise too_large
            file.write(chunk)


async def _result_file(request: Request) -> Response:
    tab, number = _tab(request), request.path_params["number"]
    run = tab.runs.get("result")
    if run is None or number >= len(run.downloads):
        raise HTTPException(404)
    path = run.downloads[number]
    return FileResponse(
        tab.folder / path,
        headers={"Content-Security-Policy": _INERT},
        filename="-".join(path.parts[1:]),
        content_disposition_type="inline" if "show" in request.query_params else "attachment",
    )


async def _settings_file(request: Request) -> Response:
    return Response(
        _tab(request).choices.as_file(),
        headers={"Content-Disposition": 'attachment; filename="poolboost.toml"'},
        media_type="application/toml",
    )


ROUTES = [
    Route("/tabs/{tab}/uploads/{role}", _upload, methods=["PUT"]),
    Route("/tabs/{tab}/results/{number:int}", _result_file),
    Route("/tabs/{tab}/settings", _settings_file),
]
