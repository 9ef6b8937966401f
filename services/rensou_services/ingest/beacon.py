"""`/beacon.js`: the script that a site embeds to report page views."""

from functools import cache
from importlib.resources import files

from fastapi import Request, Response

from rensou.web.access import allow_anonymous, create_router

router = create_router("Events")


@cache
def _read_script() -> bytes:
    return files(__package__).joinpath("beacon.js").read_bytes()


@router.get("/beacon.js")
@allow_anonymous
async def get_beacon_script(request: Request) -> Response:
    """Return the script for `<script src=".../beacon.js" data-token="BEACON_TOKEN" defer>`.

    No key is required.
    """
    headers = {"Cache-Control": "max-age=3600", "Cross-Origin-Resource-Policy": "cross-origin"}
    return Response(_read_script(), headers=headers, media_type="text/javascript")
