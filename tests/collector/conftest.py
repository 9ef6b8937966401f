"""One shared `serve` with every source enabled, since its startup dominates the test time."""

import pytest

from tests.servers.serve import REPEATABLE, Serve
from tests.servers.sites import Linkding, Site


@pytest.fixture(scope="package")
def linkding():
    with Linkding("ann-token", "bo-token", "cy-token") as fake_linkding:
        yield fake_linkding


@pytest.fixture(scope="package")
def listed_origin():
    with Site() as site:
        yield site


@pytest.fixture(scope="package")
def server(linkding, listed_origin):
    """The server may fetch from the host name `localhost`, but from no IP address literal."""
    tokens = "ann=ann-token, bo=bo-token, cy=cy-token, eve=revoked-token"
    settings = {
        "RENSOU_FEED_INTERVAL": "0.2",
        "RENSOU_FETCH": "true",
        "RENSOU_FETCH_DELAY": "0.05",
        "RENSOU_ALLOW_ADDRESSES": "localhost",
        "RENSOU_LINKDING_URL": linkding.url,
        "RENSOU_LINKDING_TOKENS": tokens,
        "RENSOU_LINKDING_INTERVAL": "0.2",
        "RENSOU_MINIFLUX_SECRETS": "flo=flo-secret,gus=gus-secret,hal=hal-secret",
        "RENSOU_CORS_ORIGINS": listed_origin.url,
    }
    with Serve(*REPEATABLE, env=settings) as serve:
        yield serve


@pytest.fixture
def site():
    with Site() as site:
        yield site
