"""`/v1/clusters`: a cluster's neighbors, and the similarity of any two expressions."""

from typing import Annotated

import msgspec
from fastapi import Request, Response

from rensou.errors import InvalidError
from rensou.methods.clusters import (
    Cluster,
    compute_difference,
    compute_similarity,
    compute_union,
    count_n_and_k,
)
from rensou.names import parse_tag, parse_user
from rensou.ranking.eligibility import get_cluster
from rensou.ranking.neighbors import find_neighbors, get_overlaps
from rensou.responses import Items, Neighbor, Overlap
from rensou.view.view import View
from rensou.web.access import (
    READ_TOKEN_KINDS,
    allow_tokens,
    create_router,
    get_caller,
)
from rensou.web.bodies import build_json_response, build_openapi_options, read_json
from rensou.web.paging import Cursor, Limit, build_paginated_response
from rensou_services.recommender.routes.parameters import resolve_required_user
from rensou_services.recommender.service import get_recommender

router = create_router("Clusters")

MAX_CLUSTERS = 64

Pair = Annotated[list["Expression"], msgspec.Meta(min_length=2, max_length=2)]


class Expression(msgspec.Struct, forbid_unknown_fields=True):
    """`user` and `tag`, or `union`, or `difference`."""

    user: str | int | None = None
    tag: str | int | None = None
    union: Pair | None = None
    difference: Pair | None = None


class Comparison(msgspec.Struct):
    query: Expression
    source: Expression


@router.get("/v1/clusters/neighbors", **build_openapi_options(Items[Neighbor]))
@allow_tokens(*READ_TOKEN_KINDS)
async def list_neighbors(
    request: Request,
    tag: str,
    user: str | None = None,
    unlike: bool = False,
    limit: Limit = 10,
    cursor: Cursor = None,
) -> Response:
    """Other users' clusters with a positive similarity, most similar first. With `unlike`, every
    cluster that shares a page.
    """
    name, tag = resolve_required_user(request, user), parse_tag(tag, "tag")
    service = get_recommender(request)

    def build_response(view: View) -> Response:
        query = service.create_query(view, name, tag)
        clusters, n, k = get_overlaps(query) if unlike else find_neighbors(query).overlaps
        similarities = compute_similarity(n, k, view.settings.p0, view.settings.p1).round(9)
        sizes = view.clusters.shared_pages.lengths[clusters]
        columns = clusters, n.astype(int), k.astype(int), similarities, sizes
        items = [
            Neighbor(*view.clusters.get_user_and_tag(cluster), *values)
            for cluster, *values in zip(*(column.tolist() for column in columns), strict=True)
        ]
        hint = service.models.methods["clusters"].explain_empty_result(query)
        return build_paginated_response(
            items, lambda x: (-x.similarity, f"{x.user}\0{x.tag}"), limit, cursor, hint
        )

    return await service.read_view(
        build_response, unlike or service.is_large_cluster(name, tag), name
    )


@router.post("/v1/clusters/compare", **build_openapi_options(Overlap, Comparison))
@allow_tokens(*READ_TOKEN_KINDS)
async def compare_clusters(request: Request) -> Response:
    """The query side counts its private bookmarks, and the source side does not."""
    body = await read_json(request, Comparison)
    users = list(map(get_caller(request).resolve_user, _validate_expression(body.query, "query")))
    _validate_expression(body.source, "source")

    def compute_overlap(view: View) -> Overlap:
        query = _evaluate_expression(view, body.query, is_owner=True)
        source = _evaluate_expression(view, body.source, is_owner=False)
        n, k = count_n_and_k(query, source)
        similarity = compute_similarity(float(n), float(k), view.settings.p0, view.settings.p1)
        return Overlap(n, k, round(similarity, 9) + 0.0, len(query.tagged), len(source.tagged))

    return build_json_response(
        await get_recommender(request).read_view(compute_overlap, True, users[0])
    )


def _validate_expression(expression: Expression, field: str) -> list[str]:
    """Return the users that `expression` names, or raise `InvalidError`."""
    stack, users = [expression], []
    for _ in range(2 * MAX_CLUSTERS - 1):
        node = stack.pop()
        fields = [name for name in node.__struct_fields__ if getattr(node, name) is not None]
        if fields not in (["user", "tag"], ["union"], ["difference"]):
            raise InvalidError(f"{field}: give user and tag, or union, or difference")
        if node.user is not None:
            users.append(parse_user(node.user))
        stack += node.union or node.difference or ()
        if not stack:
            return users
    raise InvalidError(f"{field}: more than {MAX_CLUSTERS} clusters")


def _evaluate_expression(view: View, node: Expression, is_owner: bool) -> Cluster:
    if operands := node.union or node.difference:
        first, second = (_evaluate_expression(view, operand, is_owner) for operand in operands)
        return compute_union(first, second) if node.union else compute_difference(first, second)
    return get_cluster(view, str(node.user), parse_tag(str(node.tag), "tag"), is_owner)
