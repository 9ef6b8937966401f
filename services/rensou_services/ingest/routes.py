"""The routers of the ingest service."""

from rensou_services.ingest import (
    backup,
    beacon,
    dead_letters,
    events,
    export,
    forgotten,
    miniflux,
    restore,
    tokens,
    uploads,
)

ROUTERS = [
    events.router,
    uploads.router,
    tokens.router,
    dead_letters.router,
    export.router,
    backup.router,
    restore.router,
    forgotten.router,
    miniflux.router,
    beacon.router,
]
