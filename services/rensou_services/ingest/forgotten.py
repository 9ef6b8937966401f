"""`/v1/forgotten`: the erased users, whose older events are ignored."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated

import msgspec
from fastapi import Request, Response

from rensou.backends import Backends
from rensou.events.parsing import MAX_EVENTS
from rensou.events.validated import compute_user_partition
from rensou.store.layout import CLUSTER_STATS
from rensou.store.partition import PartitionStore
from rensou.store.tombstones import Tombstones
from rensou.times import format_time
from rensou.web.access import OPERATOR, allow_tokens, create_router, get_caller
from rensou.web.bodies import build_json_response, build_openapi_options, read_json
from rensou_services.ingest.events import get_ingest_service

router = create_router("Events")

_MAX_BODY_BYTES = 16 * 2**20


class Forgotten(msgspec.Struct):
    forgotten: bool
    time: str | None


class UserList(msgspec.Struct):
    users: Annotated[list[str], msgspec.Meta(max_length=MAX_EVENTS)]


def read_erasure_times(backends: Backends, users: Iterable[str]) -> dict[str, float]:
    """Return, for those of `users` who are forgotten, the time before which events are ignored."""
    users_by_partition: dict[int, list[str]] = defaultdict(list)
    for user in users:
        users_by_partition[compute_user_partition(user, backends.partition_count)].append(user)
    erasure_times = {}
    for partition, partition_users in users_by_partition.items():
        store = PartitionStore(backends.redis, backends.keys, CLUSTER_STATS, partition)
        tombstones = Tombstones.read_from_store(store, partition_users)
        for user in partition_users if tombstones.by_hash else ():
            if (erasure_time := tombstones.find_erasure_time(user)) is not None:
                erasure_times[user] = erasure_time
    return erasure_times


@router.get("/v1/forgotten", **build_openapi_options(Forgotten))
@allow_tokens("user")
async def get_erasure(request: Request, user: str) -> Response:
    """Return whether the older and undated events of `user` are ignored.

    An `unforget` event revokes the erasure.
    """
    user, ingest = get_caller(request).resolve_user(user) or "", get_ingest_service(request)
    erasure_times = await ingest.run_blocking(read_erasure_times, ingest.backends, [user])
    if user not in erasure_times:
        return build_json_response(Forgotten(False, None))
    return build_json_response(Forgotten(True, format_time(erasure_times[user])))


@router.post("/v1/forgotten", **build_openapi_options(dict[str, str], UserList))
@allow_tokens("user")
async def list_erasures(request: Request) -> Response:
    """Return the erasure time of each forgotten user in `users`.

    For a token, the result is limited to the token's user.
    """
    caller, ingest = get_caller(request), get_ingest_service(request)
    body = await read_json(request, UserList, _MAX_BODY_BYTES)
    users = {user for user in body.users if caller is OPERATOR or user == caller.user}
    erasure_times = await ingest.run_blocking(read_erasure_times, ingest.backends, users)
    return build_json_response(
        {user: format_time(erasure_time) for user, erasure_time in erasure_times.items()}
    )
