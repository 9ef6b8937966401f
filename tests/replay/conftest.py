import json
from typing import NamedTuple

import pytest

from tests.replay.community import build_event_log
from tests.replay.observed import StoreInspector, fetch_query_responses
from tests.servers.serve import REPEATABLE, Serve


class ExpectedState(NamedTuple):
    responses: dict
    stored_state: dict
    export: str


@pytest.fixture(scope="session")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "log.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in build_event_log()))
    return path


@pytest.fixture(scope="session")
def expected(log_file):
    """The state of a `serve`, which at this size computes n and k from its view, without
    counters.
    """
    with Serve(*REPEATABLE) as serve, StoreInspector(serve.redis_url) as store:
        result = serve.run("replay", log_file)
        assert result.returncode == 0, result.stderr
        export = serve.run("export", check=True).stdout
        return ExpectedState(
            fetch_query_responses(serve.client), store.read_records_and_bitmaps(), export
        )
