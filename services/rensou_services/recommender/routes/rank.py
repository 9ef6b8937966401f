"""`POST /v1/rank`: ranks the caller's own candidates."""

from collections.abc import Callable
from typing import get_args

import numpy as np
from fastapi import Request, Response

from rensou.errors import InvalidError
from rensou.kernels.arrays import as_ids
from rensou.process_pool import OPERATOR_PARSING_KEY, POOL, JobFailedError
from rensou.ranking.eligibility import get_documents, screen_external_pages
from rensou.ranking.methods import MethodName
from rensou.ranking.methods.base import Method
from rensou.ranking.query import Query
from rensou.ranking.signals.base import Candidates
from rensou.responses import Items, Recommendation
from rensou.view.view import View
from rensou.web.access import (
    READ_TOKEN_KINDS,
    allow_tokens,
    create_router,
    get_caller,
)
from rensou.web.bodies import build_openapi_options, read_body
from rensou.web.fairness import KeyedLocks, run_in_parser_thread
from rensou.web.paging import MAX_LIMIT, Cursor, Limit, build_paginated_response
from rensou_services.recommender.rank_request import (
    ParsedRank,
    RankBody,
    parse_rank_body,
    parse_rank_user,
)
from rensou_services.recommender.routes.parameters import (
    parse_optional_tag,
    resolve_required_user,
    round_score,
)
from rensou_services.recommender.service import get_recommender

router = create_router("Recommendations")

_MAX_BYTES = 16 * 2**20
_IN_PROCESS_BYTES = 2**16
_SEEN_REASON = "already saved, viewed or dismissed"
_METHODS: dict[str, MethodName] = {name: name for name in get_args(MethodName)}

# A user's requests are tokenised and scored one at a time, so only one result is held in memory.
_user_locks = KeyedLocks()


class RankRequest(RankBody):
    method: MethodName = "blend"


@router.post("/v1/rank", **build_openapi_options(Items[Recommendation], RankRequest))
@allow_tokens(*READ_TOKEN_KINDS)
async def rank_pages(request: Request, limit: Limit = MAX_LIMIT, cursor: Cursor = None) -> Response:
    """Each page once, best first. Blocked ones are left out, and those that the user has saved,
    viewed or dismissed score 0. Nothing that is sent here is stored.
    """
    caller, service = get_caller(request), get_recommender(request)
    body = await read_body(request, _MAX_BYTES)
    named_user = await _parse_body(caller.user or OPERATOR_PARSING_KEY, parse_rank_user, body)
    user = resolve_required_user(request, named_user)
    async with _user_locks[user]:
        parsed = await _parse_body(user, parse_rank_body, body)
        del body
        if parsed.method not in _METHODS:
            raise InvalidError(f"method: must be one of {', '.join(_METHODS)}")
        method, tag = (
            service.models.methods[_METHODS[parsed.method]],
            parse_optional_tag(parsed.tag),
        )

        def score_candidates(view: View) -> list[Recommendation]:
            query = service.create_query(view, user, tag)
            return _score_candidates(query, method, parsed) if parsed.candidates else []

        items = await service.read_view(score_candidates, is_slow=True, user=user)
    hint = "No page was given, or all are blocked."
    return build_paginated_response(
        items, lambda item: (-item.score, item.url), limit, cursor, hint
    )


async def _parse_body[T](key: str, parse: Callable[[bytes], T], body: bytes) -> T:
    if len(body) <= _IN_PROCESS_BYTES:
        return await run_in_parser_thread(key, parse, body)
    try:
        return await POOL.run(key, parse, body)
    except JobFailedError:
        raise InvalidError("body: parsing it failed or timed out; send less text") from None


def _score_candidates(query: Query, method: Method, parsed: ParsedRank) -> list[Recommendation]:
    page_hashes = [candidate.address.page for candidate in parsed.candidates]
    hosts = [candidate.host for candidate in parsed.candidates]
    pages, is_blocked, is_seen = screen_external_pages(query, page_hashes, hosts)
    stored_rows = np.full(len(pages), -1, np.int32)
    stored_rows[pages >= 0] = get_documents(query, pages[pages >= 0]).rows
    documents = query.view.texts.corpus.vectorize_external_texts(parsed.texts, stored_rows)
    ranking = method.score_pages(query, Candidates(pages, documents))

    scores = ranking.scores * ~is_seen
    indexes = as_ids(np.flatnonzero(scores > 0))
    reasons = dict(
        zip(indexes.tolist(), ranking.explain(indexes) if len(indexes) else [], strict=True)
    )
    items = []
    for index in np.flatnonzero(~is_blocked).tolist():
        address, _, title = parsed.candidates[index]
        if not title and pages[index] >= 0:
            [(_, title)] = query.view.get_urls_and_titles(pages[index : index + 1])
        page_reasons = [_SEEN_REASON] if is_seen[index] else reasons.get(index, [])
        items.append(Recommendation(address.url, title, round_score(scores[index]), page_reasons))
    return items
