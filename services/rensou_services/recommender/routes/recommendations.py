"""`/v1/recommendations`, `/v1/related` and `/v1/trending`."""

from fastapi import Request, Response

from rensou.responses import Items, Recommendation
from rensou.web.access import READ_TOKEN_KINDS, allow_tokens, create_router
from rensou.web.bodies import build_json_response, build_openapi_options, read_json
from rensou.web.parameters import describe_query_parameters, read_query_parameters
from rensou_services.recommender.recommending import (
    RecommendationsRequest,
    RelatedRequest,
    TrendingRequest,
    find_related_pages,
    find_trending_pages,
    recommend_pages,
)
from rensou_services.recommender.routes.parameters import resolve_optional_user
from rensou_services.recommender.service import get_recommender

router = create_router("Recommendations")

_MAX_BODY_BYTES = 2 * 2**20
_RESPONSE = Items[Recommendation]


@router.get(
    "/v1/recommendations",
    **build_openapi_options(_RESPONSE) | describe_query_parameters(RecommendationsRequest),
)
@allow_tokens(*READ_TOKEN_KINDS)
async def get_recommendations(request: Request) -> Response:
    """Pages for the cluster `tag`, or else the user's home recommendations. Best first."""
    return await _recommend_pages(request, read_query_parameters(request, RecommendationsRequest))


@router.post("/v1/recommendations", **build_openapi_options(_RESPONSE, RecommendationsRequest))
@allow_tokens(*READ_TOKEN_KINDS)
async def post_recommendations(request: Request) -> Response:
    """The same as `GET`, with the parameters in the body. Use it for a long `exclude`."""
    body = await read_json(request, RecommendationsRequest, _MAX_BODY_BYTES)
    return await _recommend_pages(request, body)


@router.get(
    "/v1/related", **build_openapi_options(_RESPONSE) | describe_query_parameters(RelatedRequest)
)
@allow_tokens(*READ_TOKEN_KINDS)
async def get_related(request: Request) -> Response:
    """Pages like this one. With `user`, only those that are new to that user."""
    return await _find_related_pages(request, read_query_parameters(request, RelatedRequest))


@router.post("/v1/related", **build_openapi_options(_RESPONSE, RelatedRequest))
@allow_tokens(*READ_TOKEN_KINDS)
async def post_related(request: Request) -> Response:
    """The same as `GET`, with the parameters in the body. Use it for a long `exclude`."""
    return await _find_related_pages(
        request, await read_json(request, RelatedRequest, _MAX_BODY_BYTES)
    )


@router.get(
    "/v1/trending", **build_openapi_options(_RESPONSE) | describe_query_parameters(TrendingRequest)
)
@allow_tokens(*READ_TOKEN_KINDS)
async def get_trending(request: Request) -> Response:
    """Pages by their public saves and shareable views in the last `hours`. With `user`, only those
    that are new to that user.
    """
    parameters = read_query_parameters(request, TrendingRequest)
    user = resolve_optional_user(request, parameters.user)
    return build_json_response(
        await find_trending_pages(get_recommender(request), parameters, user)
    )


async def _recommend_pages(request: Request, parameters: RecommendationsRequest) -> Response:
    user = resolve_optional_user(request, parameters.user)
    return build_json_response(await recommend_pages(get_recommender(request), parameters, user))


async def _find_related_pages(request: Request, parameters: RelatedRequest) -> Response:
    user = resolve_optional_user(request, parameters.user)
    return build_json_response(await find_related_pages(get_recommender(request), parameters, user))
