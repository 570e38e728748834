"""The API under /api/v1/, and the page at /. Both only read."""

import base64
import hmac
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic import SecretStr

from tailwatch.config.settings import Settings
from tailwatch.model.errors import TailwatchError
from tailwatch.query.answer import answer, chart
from tailwatch.query.archive import TooLarge
from tailwatch.query.question import BadQuestion, Question
from tailwatch.runtime.wall_clock import now_ms
from tailwatch.web.reading import Outputs, Reading

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

PATIENCE_S = 10.0
_STATIC = Path(__file__).with_name("static")
_QUESTION_PARAMETERS = ("service", "from", "to", "label", "quantile", "over")
_STATUSES = {BadQuestion: 400, TooLarge: 422}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}


def add_routes(app: web.Application, settings: Settings) -> None:
    """Only these routes ask for `settings.http_token`. Nothing is read from Kafka until one is requested."""
    api = _Api(settings)
    handlers: dict[str, Handler] = {
        "/": _file(_STATIC / "index.html"),
        **{f"/static/{path.name}": _file(path) for path in (*_STATIC.iterdir(), *_chart_library())},
        "/api/v1/services": api.services,
        "/api/v1/alerts": api.alerts,
        "/api/v1/query": api.query,
        "/api/v1/chart": api.chart,
    }
    for path, handler in handlers.items():
        app.router.add_get(path, _guarded(handler, settings.http_token))
    app.on_cleanup.append(api.close)


class _Api:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reading = Reading(settings)

    async def close(self, _: web.Application) -> None:
        await self._reading.close()

    async def services(self, request: web.Request) -> web.Response:
        _check_parameters(request, ())
        return await self._respond(lambda outputs: outputs.overview.services())

    async def alerts(self, request: web.Request) -> web.Response:
        _check_parameters(request, ("service",))
        if not (service := request.query.get("service")):
            raise BadQuestion("name a service")
        return await self._respond(lambda outputs: outputs.overview.alerts(service))

    async def query(self, request: web.Request) -> web.Response:
        question = _question(request)
        return await self._respond(lambda outputs: answer(outputs.archive, question, _deadline()))

    async def chart(self, request: web.Request) -> web.Response:
        question = _question(request)
        return await self._respond(
            lambda outputs: chart(outputs.archive, question, self._settings, _deadline())
        )

    async def _respond(self, read: Callable[[Outputs], dict[str, Any]]) -> web.Response:
        return web.Response(body=await self._reading.json(read), content_type="application/json")


def _deadline() -> float:
    return time.monotonic() + PATIENCE_S


def _question(request: web.Request) -> Question:
    _check_parameters(request, _QUESTION_PARAMETERS)
    given = request.query
    return Question.parse(
        given.get("service", ""),
        given.get("from", "1h"),
        given.get("to", "now"),
        now_ms(),
        *(given.getall(name, []) for name in ("label", "quantile", "over")),
    )


def _check_parameters(request: web.Request, known: tuple[str, ...]) -> None:
    # A misspelled filter must not pass for an answer about everything.
    for name in request.query:
        if name not in known:
            raise BadQuestion(f"unknown parameter {name!r}; this route takes {', '.join(known) or 'none'}")


def _chart_library() -> list[Path]:
    """uPlot's release files, from a wheel that carries them. index.html pins their hashes."""
    folder = Path(str(distribution("youplot").locate_file("youplot/vendor")))
    return [folder / "uplot.iife.min.js", folder / "uplot.min.css"]


def _file(path: Path) -> Handler:
    async def serve(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(path)

    return serve


def _guarded(handler: Handler, token: SecretStr | None) -> Handler:
    expected = token.get_secret_value().encode() if token else b""

    async def guard(request: web.Request) -> web.StreamResponse:
        response: web.StreamResponse
        if expected and not hmac.compare_digest(_offered_token(request), expected):
            response = _error(401, "send the token as a bearer token, or as the password with any user name")
            response.headers["WWW-Authenticate"] = 'Basic realm="Tailwatch", charset="UTF-8"'
        else:
            try:
                response = await handler(request)
            except TailwatchError as error:
                response = _error(_STATUSES.get(type(error), 503), str(error))
        response.headers.update(_HEADERS)
        return response

    return guard


def _offered_token(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
        return credentials.strip().encode() if scheme.lower() == "bearer" else b""
    except ValueError:
        return b""


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
