"""The parameters of LibreTranslate's API, from JSON, a form or the address, and its way of refusing them."""

import secrets
from typing import Annotated, Any, Literal, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from graftmt.errors import printable

MAX_TEXTS = 10_000


class Query(BaseModel):
    # pydantic refuses a string with half of a surrogate pair, which no tokenizer takes, only if it has a constraint.
    q: (
        Annotated[str, Field(min_length=1)]
        | Annotated[list[Annotated[str, Field(min_length=0)]], Field(max_length=MAX_TEXTS)]
    )

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class TranslationQuery(Query):
    source: str = Field(max_length=50)
    target: str = Field(max_length=50)
    format: Literal["text", "html"] = "text"
    alternatives: int = 0


AnyQuery = TypeVar("AnyQuery", bound=Query)


def refusal(message: str, status: int = 400) -> HTTPException:
    return HTTPException(status, printable(message))


async def read_query(request: Request, kind: type[AnyQuery], api_key: str | None, max_chars: int) -> AnyQuery:
    given = {name: value for name, value in (await _parameters(request)).items() if value not in (None, "", [])}
    if api_key and not secrets.compare_digest(ascii(given.get("api_key")), ascii(api_key)):
        raise refusal("Invalid API key", 403) if "api_key" in given else refusal("This server needs an API key")
    try:
        query = kind.model_validate(given)
    except ValidationError as error:
        fault = max(error.errors(), key=lambda fault: not fault["type"].endswith("_type"))
        name = fault["loc"][0]
        reason = f"missing {name} parameter" if fault["type"] == "missing" else f"{name}: {fault['msg']}"
        raise refusal(f"Invalid request: {reason}") from None
    if (chars := sum(map(len, query.texts))) > max_chars:
        raise refusal(f"Invalid request: request ({chars}) exceeds text limit ({max_chars})")
    return query


async def _parameters(request: Request) -> dict[str, Any]:
    if "json" not in request.headers.get("content-type", "").partition(";")[0]:
        async with request.form(max_files=0, max_part_size=request.app.max_body_size) as form:
            return {**form, **request.query_params}
    try:
        return {**await request.json()}
    except (ValueError, TypeError, RecursionError):
        raise refusal("Invalid JSON format") from None
