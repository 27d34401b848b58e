"""The console as an ASGI application: its API under /api, and its page."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from flowwarden import __version__
from flowwarden.console.access import CALLER, check_access
from flowwarden.console.guard import Guard
from flowwarden.console.routes import (
    account_routes,
    block_routes,
    device_routes,
    export_routes,
    hub_routes,
    incident_routes,
    label_routes,
    model_routes,
    one_device_routes,
    overview_routes,
    packet_routes,
    review_routes,
    triage_routes,
)
from flowwarden.console.signing_in import IdentityProvider, Passwords
from flowwarden.errors import InputError
from flowwarden.hub.silent_sites import SilenceWatch
from flowwarden.io.files import PathLike
from flowwarden.site.site_file import SiteFile
from flowwarden.store.answers import AlreadyAnswered, AlreadyUndone
from flowwarden.store.database import StoreError, open_store
from flowwarden.text import printable

_STATUSES = {StoreError: 503, AlreadyAnswered: 409, AlreadyUndone: 409}


def create_app(state: PathLike, guard: Guard, site_file: SiteFile | None = None) -> FastAPI:
    site_file = site_file or SiteFile()
    with closing(open_store(state)) as store:  # a folder with no store is refused here
        folder = store.folder

    @asynccontextmanager
    async def running(app: FastAPI) -> AsyncIterator[None]:
        with (
            closing(open_store(folder)) as app.state.store,
            hub_routes.open_door(folder) as app.state.door,
            closing(SilenceWatch(folder, site_file.destinations())) as silence,
        ):
            silence.start()
            yield

    app = FastAPI(
        title="flowwarden console",
        version=__version__,
        openapi_url=None,  # FastAPI's own routes would pass by `check_access`
        dependencies=[Depends(check_access)],
        lifespan=running,
        exception_handlers={InputError: _refused, RequestValidationError: _invalid},
    )
    app.state.folder = folder
    app.state.passwords = Passwords()
    app.state.provider = site_file.oidc and IdentityProvider(site_file.oidc)
    app.middleware("http")(guard)
    # The guard checks the token. This only tells OpenAPI that there is one.
    api = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])

    @api.get("/session")
    def session(request: Request) -> dict[str, str]:
        """Exchanges the one-time ticket of a browser that the console started for the token."""
        sent = request.headers["authorization"].removeprefix("Bearer ")
        return {"token": guard.token if CALLER.get().has_token else sent}

    @api.get("/openapi.json")
    def openapi() -> dict[str, Any]:
        """This description."""
        return app.openapi()

    for module in (
        overview_routes,
        incident_routes,
        triage_routes,
        packet_routes,
        device_routes,
        one_device_routes,
        review_routes,
        label_routes,
        model_routes,
        block_routes,
        export_routes,
        account_routes,
        hub_routes,
    ):
        api.include_router(module.router)
    app.include_router(api)
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as text/plain
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


async def _refused(_: Request, error: InputError) -> JSONResponse:
    status = _STATUSES.get(type(error), 400)
    return JSONResponse({"detail": printable(str(error))}, status)


async def _invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, and fails where JSON cannot hold that."""
    problems = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
    return JSONResponse({"detail": problems}, 422)
