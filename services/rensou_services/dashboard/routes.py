"""Routes for the dashboard's static files, which contain no data and need no authentication."""

import base64
import hashlib
import re
from pathlib import Path

from fastapi import Request, Response
from starlette.staticfiles import StaticFiles

from rensou.web.access import allow_anonymous, create_router

router = create_router()

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_STATIC_FILES = StaticFiles(directory=_STATIC_DIRECTORY)


def _build_content_security_policy() -> str:
    """Return a policy that allows the import map by its hash, since that script must be inline."""
    [import_map] = re.findall(
        rb'<script type="importmap">(.*?)</script>',
        (_STATIC_DIRECTORY / "index.html").read_bytes(),
        re.S,
    )
    digest = base64.b64encode(hashlib.sha256(import_map).digest()).decode()
    return (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
        "img-src 'self'; font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )


_HEADERS = {
    "Content-Security-Policy": _build_content_security_policy(),
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    # Browsers revalidate on every load, so that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}


@router.api_route("/assets/{path:path}", methods=["GET", "HEAD"])
@allow_anonymous
async def get_asset(request: Request, path: str) -> Response:
    response = await _STATIC_FILES.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response


@router.api_route("/", methods=["GET", "HEAD"])
@router.api_route("/docs", methods=["GET", "HEAD"])
@allow_anonymous
async def get_index_page(request: Request) -> Response:
    return await get_asset(request, "index.html")
