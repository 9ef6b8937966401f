"""Authorization of every route: no key, the operator's key, and each token kind for two users."""

import asyncio

import pytest

from rensou.backups import Header, encode_frame
from rensou.formats import FORMAT
from rensou.store.connection import connect_redis
from rensou.store.keys import Keys
from rensou.store.tokens import Tokens, compute_token_id
from rensou.web.token_cache import TokenCache
from tests.reference.events import make_bookmark_event, make_view_event
from tests.servers.serve import KEY
from tests.servers.sites import Site, build_rss

URL = "https://access.example/"
USER_CLUSTER = {"user": "me", "tag": "t"}
READ_KINDS = ("read", "user")
SITE_FEED_BODY = object()
"""A placeholder for a body with the URL of a feed that the test serves."""

# Method, path, body, and the token kinds that may send the request for the token's user.
USER_ROUTES = [
    ("POST", "/v1/events", make_view_event("me", URL), ("beacon", "user")),
    ("POST", "/v1/events", make_bookmark_event("me", URL), ("user",)),
    ("POST", "/v1/rank", {"user": "me", "pages": []}, READ_KINDS),
    ("POST", "/v1/clusters/compare", {"query": USER_CLUSTER, "source": USER_CLUSTER}, READ_KINDS),
    ("POST", "/v1/recommendations", {"user": "me"}, READ_KINDS),
    ("POST", "/v1/related", {"user": "me", "url": URL}, READ_KINDS),
    ("GET", "/v1/recommendations.atom", None, ("atom", *READ_KINDS)),
    ("POST", "/v1/import", f"url\n{URL}\n".encode(), ("user",)),
    *(("GET", f"/v1/{path}", None, ("user",)) for path in ("export", "forgotten")),
    *(
        ("GET", f"/v1/{path}", None, READ_KINDS)
        for path in [
            "recommendations",
            "related",
            "trending",
            "tags",
            "tags/suggest",
            "bookmarks",
            "clusters/neighbors",
            "graph",
        ]
    ),
]
GENERAL_ROUTES = [
    ("POST", "/v1/events", {"type": "page", "url": URL}, ()),
    ("POST", "/v1/events", {"type": "block", "user": "me"}, ()),
    ("POST", "/v1/events", {"type": "unforget", "user": "me"}, ()),
    ("POST", "/v1/settle", None, ("user",)),
    ("POST", "/v1/forgotten", {"users": ["me"]}, ("user",)),
    ("POST", "/v1/restore", encode_frame(Header(FORMAT, "id", "")), ()),
    ("GET", "/v1/me", None, ("beacon", "read", "user", "metrics")),
    ("GET", "/openapi.json", None, ("read", "user", "metrics")),
    *(
        ("GET", path, None, ("metrics",))
        for path in ("/metrics", "/v1/stats", "/v1/status", "/v1/blend")
    ),
    *(
        ("GET", f"/v1/{path}", None, ())
        for path in ("users", "blocks", "tokens", "feeds", "dead-letters", "backup")
    ),
    ("POST", "/v1/tokens", {"kind": "metrics"}, ()),
    ("POST", "/v1/feeds", SITE_FEED_BODY, ()),
    *(("POST", f"/v1/{path}", {}, ()) for path in ("tune", "dead-letters/{id}/retry")),
    *(("DELETE", f"/v1/{path}/{{id}}", None, ()) for path in ("tokens", "feeds", "dead-letters")),
]
PUBLIC_PATHS = ["/healthz", "/readyz", "/", "/docs", "/beacon.js"]
# A server that contains data rejects a restore, and `{id}` matches no resource.
EXPECTED_STATUS = {
    ("POST", "/v1/events"): 202,
    ("POST", "/v1/tokens"): 201,
    ("POST", "/v1/feeds"): 201,
    ("POST", "/v1/restore"): 409,
    ("POST", "/v1/dead-letters/{id}/retry"): 404,
    **{("DELETE", f"/v1/{path}/{{id}}"): 404 for path in ("tokens", "feeds", "dead-letters")},
}
SIGNED_ROUTES = [("POST", "/v1/webhooks/miniflux")]


@pytest.fixture(scope="module")
def tokens(server):
    pairs = [(kind, user) for kind in ("atom", "beacon", "read", "user") for user in ("me", "you")]
    return {pair: server.issue_token(*pair) for pair in [*pairs, ("metrics", None)]}


@pytest.fixture(scope="module")
def feed_url():
    with Site() as site:
        yield site.add_page("/feed", build_rss(), "text/xml")


def get_status_code(server, method, path, body, secret):
    content = {"content": body} if isinstance(body, bytes) else {"json": body}
    parameters = {**USER_CLUSTER, "url": URL, "id": "unknown"}
    request = server.http.build_request(method, path, params=parameters, **content)
    request.headers["Authorization"] = f"Bearer {secret}"
    if secret is None:
        del request.headers["Authorization"]
    return server.http.send(request).status_code


@pytest.mark.parametrize(
    "route", USER_ROUTES + GENERAL_ROUTES, ids=lambda route: " ".join(route[:2])
)
def test_route_accepts_only_allowed_callers(server, tokens, feed_url, route):
    method, path, body, kinds = route
    request_arguments = method, path, {"url": feed_url} if body is SITE_FEED_BODY else body
    assert [
        get_status_code(server, *request_arguments, secret)
        for secret in (None, "wrong", "rensou_wrong")
    ] == [401] * 3
    operator_status = get_status_code(server, *request_arguments, KEY)
    assert operator_status == EXPECTED_STATUS.get(route[:2], 200)
    for (kind, user), secret in tokens.items():
        is_allowed = kind in kinds and (user == "me" or route in GENERAL_ROUTES)
        assert get_status_code(server, *request_arguments, secret) == (
            operator_status if is_allowed else 403
        ), (kind, user)


def test_route_table_covers_every_documented_route(server):
    paths = server.get_json("/openapi.json")["paths"]
    documented_routes = {
        (method.upper(), path) for path, methods in paths.items() for method in methods
    }
    tested_routes = {route[:2] for route in USER_ROUTES + GENERAL_ROUTES}
    assert documented_routes
    assert documented_routes <= {
        *tested_routes,
        *SIGNED_ROUTES,
        *(("GET", path) for path in PUBLIC_PATHS),
    }


@pytest.mark.parametrize("path", PUBLIC_PATHS)
def test_public_route_requires_no_key(server, path):
    assert get_status_code(server, "GET", path, None, None) == 200


def test_user_parameter_defaults_to_token_user(server, tokens):
    server.send_valid_events(
        make_bookmark_event("me", f"{URL}mine"), make_bookmark_event("you", f"{URL}yours")
    )
    headers = {"Authorization": f"Bearer {tokens['user', 'me']}"}
    for path in ("/v1/export", "/v1/bookmarks"):
        response = server.http.get(path, headers=headers)
        assert response.status_code == 200
        assert f"{URL}mine" in response.text and f"{URL}yours" not in response.text


def test_cli_creates_lists_and_revokes_tokens(server):
    secret = server.run("tokens", "add", "read", "--user", "me", "--name", "laptop").stdout.strip()
    assert get_status_code(server, "GET", "/v1/tags", None, secret) == 200
    list_output = server.run("tokens", "list").stdout
    assert secret not in list_output
    server.run(
        "tokens",
        "revoke",
        next(line for line in list_output.splitlines() if "laptop" in line).split()[0],
    )
    assert get_status_code(server, "GET", "/v1/tags", None, secret) == 401


def test_revoked_token_is_not_accepted_while_redis_is_unresponsive(server):
    revoked, valid = server.issue_token("read", "revoked"), server.issue_token("read", "valid")
    cache = TokenCache(Tokens(connect_redis(server.redis_url), Keys("rensou")))
    (redis_process,) = server.list_processes("Redis")

    async def look_up_during_outage():
        for secret in (revoked, valid):
            assert await cache.find_token(compute_token_id(secret))
        server.client.call("DELETE", f"/v1/tokens/{compute_token_id(revoked)}")
        await asyncio.sleep(2.5)
        redis_process.suspend()
        try:
            assert (await cache.find_token(compute_token_id(valid))).user == "valid"
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(cache.find_token(compute_token_id(revoked)), 1.5)
        finally:
            redis_process.resume()

    asyncio.run(look_up_during_outage())
