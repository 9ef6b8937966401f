"""Parameters that several routes share."""

from fastapi import Request

from rensou.errors import InvalidError
from rensou.names import parse_tag
from rensou.web.access import get_caller


def resolve_optional_user(request: Request, user: str | int | None) -> str | None:
    """Return the user that the request is about, if any."""
    return get_caller(request).resolve_user(None if user in (None, "") else str(user))


def resolve_required_user(request: Request, user: str | int | None) -> str:
    if (name := resolve_optional_user(request, user)) is None:
        raise InvalidError("user: is required")
    return name


def parse_optional_tag(tag: str | int | None) -> str | None:
    return None if tag is None else parse_tag(tag, "tag") or None


def round_score(score: float) -> float:
    """Keep seven digits. The others depend on the order of summation."""
    return float(f"{score:.7g}")
