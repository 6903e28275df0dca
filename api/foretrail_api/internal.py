"""The route by which nodes ask each other. It is not part of the public API."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response

from foretrail_api.bodies import Bodies


def internal_routes(path: str, reply: Callable[[bytes], Awaitable[bytes]]) -> APIRouter:
    router, bodies = APIRouter(), Bodies()

    @router.post(path, include_in_schema=False)
    async def ask(request: Request) -> Response:
        async with bodies.read(request) as body:
            return Response(await reply(body), media_type="application/msgpack")

    return router
