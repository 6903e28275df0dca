"""`POST /v1/events`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request
from starlette.requests import ClientDisconnect

from foretrail_api.backend import Intake
from foretrail_api.schemas import Problem, Receipt

MAX_BODY_BYTES = 16 << 20
MAX_BYTES_IN_FLIGHT = 8 * MAX_BODY_BYTES
BODY_SECONDS = 60


class _Bodies:
    """Reads request bodies within limits on each one and on all those in hand."""

    def __init__(self) -> None:
        self._in_flight = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "send the body without a Content-Encoding")
        _check_size(int(request.headers.get("content-length", 0)))
        chunks, size = [], 0
        try:
            try:
                async with asyncio.timeout(BODY_SECONDS):
                    async for chunk in request.stream():
                        chunks.append(chunk)
                        size += len(chunk)
                        self._in_flight += len(chunk)
                        _check_size(size)
                        if self._in_flight > MAX_BYTES_IN_FLIGHT:
                            raise HTTPException(503, "too many events are waiting", {"Retry-After": "1"})
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
            body = b"".join(chunks)
            chunks.clear()
            yield body
        finally:
            self._in_flight -= size


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"a body may have at most {MAX_BODY_BYTES >> 20} MiB: send smaller batches")


def event_routes(intake: Intake) -> APIRouter:
    router, bodies = APIRouter(), _Bodies()
    formats = {
        "application/json": {"schema": {"type": "array", "items": intake.event_schema}},
        "application/x-ndjson": {"schema": intake.event_schema},
    }

    @router.post(
        "/v1/events",
        summary="Send events",
        operation_id="events",
        openapi_extra={"requestBody": {"required": True, "content": formats}},
        responses={
            413: {"model": Problem, "description": "The body is too large"},
            422: {"model": Problem, "description": "A bad event, so none was kept"},
            503: {"model": Problem, "description": "No room now: send the batch again after `Retry-After` seconds"},
        },
    )
    async def post_events(
        request: Request,
        idempotency_key: Annotated[
            str | None, Header(max_length=256, description="A batch sent again with the same key counts once.")
        ] = None,
    ) -> Receipt:
        """JSON Lines or a JSON array. All of the events are kept, durably, or none."""
        async with bodies.read(request) as body:
            batch = await intake.accept(body, idempotency_key)
        views = batch.views
        return Receipt(events=views + sum(batch.skipped.values()), views=views, skipped=batch.skipped)

    return router
