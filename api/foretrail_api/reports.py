"""Routes that report on the whole site."""

from typing import Annotated

from fastapi import APIRouter, Query

from foretrail_api.backend import Model
from foretrail_api.schemas import Problem, Sequences, SequencesQuery, Totals


def report_routes(model: Model) -> APIRouter:
    router = APIRouter()

    @router.get(
        "/v1/sequences",
        summary="Count paths",
        operation_id="sequences",
        responses={422: {"model": Problem, "description": "A bad question"}},
    )
    async def sequences(query: Annotated[SequencesQuery, Query()]) -> Sequences:
        """The most travelled paths of consecutive pages in a rolling window, or the steps before or after a page."""
        query.before, query.after = (page and model.templates.apply(page) for page in (query.before, query.after))
        return await model.sequences(query)

    @router.get("/v1/stats", summary="Show totals", operation_id="stats")
    async def stats() -> Totals:
        """What has been learned and skipped, and how well the ranker is doing."""
        return await model.totals()

    return router
