"""The routes. They follow LibreTranslate's, so that its clients work unchanged."""

import asyncio
import base64
import hashlib
import logging
import re
import traceback
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from graftmt.server.batcher import QueueFull
from graftmt.server.models import Models
from graftmt.server.queries import MAX_TEXTS, Query, TranslationQuery, read_query, refusal
from graftmt.server.replies import layout_of, replies
from graftmt.text.layout import sentences_in

logger = logging.getLogger(__name__)

# JSON's two escapes for one emoji, or a form's four.
_MOST_BYTES_PER_CHAR = 12


def create_app(models: Models, host: str, api_key: str | None, max_chars: int) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        workers = [asyncio.create_task(batcher.run()) for batcher in models.batchers.values()]
        yield
        for worker in workers:
            worker.cancel()

    max_bytes = _MOST_BYTES_PER_CHAR * (max_chars + MAX_TEXTS)
    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(lifespan=lifespan, openapi_url=None, max_body_size=max_bytes)
    if api_key:
        app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
    else:
        # Any site can point a name of its own at 127.0.0.1, and would then be let in by the user's browser.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", "127.0.0.1", "[::1]"])
    page = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page_headers = {"Content-Security-Policy": _policy(page)}

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.get("/")
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers=page_headers)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "requests": sum(batcher.open_requests for batcher in models.batchers.values())}

    @app.get("/languages")
    async def languages() -> list[dict[str, Any]]:
        return models.languages()

    @app.get("/frontend/settings")
    async def settings() -> dict[str, Any]:
        first = ({"code": code} for code in next(iter(models.batchers)))
        language = dict(zip(("source", "target"), first, strict=True))
        return {"charLimit": max_chars, "apiKeys": bool(api_key), "keyRequired": bool(api_key), "language": language}

    @app.post("/detect")
    async def detect(request: Request) -> list[dict[str, Any]]:
        query = await read_query(request, Query, api_key, max_chars)
        return [await asyncio.to_thread(models.detect, " ".join(query.texts))]

    @app.post("/translate")
    async def translate(request: Request) -> JSONResponse:
        query = await read_query(request, TranslationQuery, api_key, max_chars)
        try:
            found = await _unless_abandoned(request, _translate(models, query))
        except QueueFull as reason:
            raise HTTPException(429, f"Slowdown: {reason}", {"Retry-After": "1"}) from None
        except HTTPException:
            raise
        except Exception as error:
            # Its message may quote the user's text.
            logger.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
            raise refusal("Cannot translate text: the server's log has the cause", 500) from None
        return JSONResponse(
            found[0] if isinstance(query.q, str) else {key: [each[key] for each in found] for key in found[0]}
        )

    return app


async def _translate(models: Models, query: TranslationQuery) -> list[dict[str, Any]]:
    target, alternatives = models.find(query.target), max(query.alternatives, 0)
    detected = await asyncio.to_thread(models.detect, " ".join(query.texts), target) if query.source == "auto" else None
    batcher = models.batcher(detected["language"] if detected else models.find(query.source), target)
    layouts = await asyncio.to_thread(
        lambda: [layout_of(text, query.format, batcher.translator) for text in query.texts]
    )
    lines = await batcher.translate(sentences_in(layouts), alternatives)
    return [
        reply | ({"detectedLanguage": detected} if detected else {}) for reply in replies(layouts, lines, alternatives)
    ]


async def _unless_abandoned(request: Request, work: Awaitable[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """The page drops a request whenever its user types on."""

    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    answer, leaving = asyncio.ensure_future(work), asyncio.create_task(departure())
    await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
    leaving.cancel()
    if answer.cancel():
        raise refusal("The client has gone")
    return answer.result()


def _policy(page: str) -> str:
    """Only the page's own script may run."""
    script = re.split("</?script>", page)[1]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    allowed = f"script-src 'sha256-{digest}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"
    return f"default-src 'none'; {allowed}; frame-ancestors 'none'"
