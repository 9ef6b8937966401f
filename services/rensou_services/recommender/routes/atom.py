"""`/v1/recommendations.atom`: recommendations for a feed reader (RFC 4287)."""

import re
from typing import Annotated
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element, SubElement, tostring

import ada_url
from fastapi import Query, Request, Response

from rensou.errors import InvalidError
from rensou.ranking.methods import MethodName
from rensou.responses import Items, Recommendation
from rensou.times import format_time
from rensou.web.access import (
    READ_TOKEN_KINDS,
    allow_tokens,
    create_router,
)
from rensou.web.paging import Limit
from rensou_services.recommender.recommending import RecommendationsRequest, recommend_pages
from rensou_services.recommender.routes.parameters import parse_optional_tag, resolve_optional_user
from rensou_services.recommender.service import get_recommender

router = create_router("Recommendations")

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_HOUR = 3600


# URLs get logged and shared, so no token that can write is accepted in one.
@router.get("/v1/recommendations.atom", response_class=Response)
@allow_tokens("atom", *READ_TOKEN_KINDS, in_url=("atom", "read"))
async def get_atom_feed(
    request: Request,
    user: str | None = None,
    tag: str | None = None,
    method: MethodName = "blend",
    limit: Limit = 20,
    token: Annotated[str | None, Query(description="An `atom` or a `read` token.")] = None,
) -> Response:
    """The current best pages, as an Atom feed. An entry's id is its page's URL."""
    name, tag = resolve_optional_user(request, user), parse_optional_tag(tag)
    if name is None and tag is None:
        raise InvalidError("user: is required")
    service = get_recommender(request)
    parameters = RecommendationsRequest(tag=tag, method=method, limit=limit)
    result = await recommend_pages(service, parameters, name)
    title = "Rensou" + (f" for {name}" if name else "") + (f": {tag}" if tag else "")
    settings = service.backends.settings
    id = uuid5(NAMESPACE_URL, ascii((settings.prefix, name, tag, method))).urn
    body = _build_document(
        id, title, format_time(settings.get_current_time() // _HOUR * _HOUR), result
    )
    headers = {"Referrer-Policy": "no-referrer"}
    return Response(body, headers=headers, media_type="application/atom+xml; charset=utf-8")


def _build_document(id: str, title: str, updated: str, result: Items[Recommendation]) -> bytes:
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _add_text_elements(feed, id=id, title=title, updated=updated, subtitle=result.hint)
    _add_text_elements(SubElement(feed, "author"), name="Rensou")
    for item in result.items:
        entry, url = SubElement(feed, "entry"), ada_url.normalize_url(item.url)
        _add_text_elements(entry, id=url, title=item.title or item.url, updated=updated)
        _add_text_elements(entry, summary="; ".join(item.reasons))
        SubElement(entry, "link", href=url)
    document: bytes = tostring(feed, "utf-8", xml_declaration=True)
    return document


def _add_text_elements(parent: Element, **texts: str | None) -> None:
    """Atom takes these as plain text. XML cannot represent most control characters."""
    for name, text in texts.items():
        if text:
            SubElement(parent, name).text = _INVALID_XML_CHARACTERS.sub(
                "\N{REPLACEMENT CHARACTER}", text
            )
