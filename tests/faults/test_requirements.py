"""The startup checks of Redis's eviction policy, persistence and permissions."""

from contextlib import closing

import pytest

from rensou.backends import Backends
from rensou.errors import RensouError, UnavailableError
from rensou.settings import Settings
from rensou.store.connection import connect_redis
from rensou.store.keys import Keys
from rensou.store.layout import KAFKA, STREAMS, ensure_layout
from rensou.store.requirements import REQUIRED_COMMANDS
from tests.replay.community import Community
from tests.replay.observed import fetch_query_responses
from tests.servers.redis import RedisCluster, RedisServer
from tests.servers.serve import REPEATABLE, Serve, build_environment, run_rensou


@pytest.fixture
def redis():
    with RedisServer(durable=True) as server:
        yield server


def open_backends(url, **settings):
    with closing(Backends(Settings(redis=url, **settings))) as backends:
        backends.ensure_layout()


def create_user(server, *rules):
    """Return the URL of a new ACL user."""
    server.client.execute_command("ACL", "SETUSER", "limited", "on", ">secret", *rules)
    return server.url.replace("//", "//limited:secret@")


def run_until_rejected(tmp_path, command, url):
    """Return the single error line that `command` prints before it exits with status 1."""
    arguments = [*command.split(), "--port", 0, "--redis", url]
    arguments += ["--data", tmp_path] if command == "serve" else []
    result = run_rensou(build_environment(tmp_path, ""), *arguments)
    assert (result.returncode, result.stdout) == (1, ""), result
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize("command", ["serve", "run recommender"])
def test_evicting_redis_is_rejected_at_startup(redis, tmp_path, command):
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert run_until_rejected(tmp_path, command, redis.url) == (
        "rensou: Redis has maxmemory-policy allkeys-lru, so it may evict stored data: "
        "set maxmemory-policy noeviction"
    )
    assert redis.client.dbsize() == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("appendonly", "no"), ("appendfsync", "everysec"), ("no-appendfsync-on-rewrite", "yes")],
)
def test_redis_must_fsync_each_write_without_kafka(redis, tmp_path, name, value):
    redis.client.config_set(name, value)
    line = run_until_rejected(tmp_path, "run usermodel", redis.url)
    assert line.startswith(f"rensou: Redis has {name} {value}, so it may lose acknowledged events")
    assert redis.client.dbsize() == 0


def test_stored_layout_determines_whether_recommender_requires_persistence(redis):
    redis.client.config_set("appendonly", "no")
    ensure_layout(redis.client, Keys("on-kafka"), KAFKA, 4)
    ensure_layout(redis.client, Keys("on-streams"), STREAMS, 4)
    for prefix in ("on-kafka", "empty"):
        Backends(Settings(redis=redis.url, prefix=prefix)).close()
    with pytest.raises(RensouError, match="appendonly no"):
        Backends(Settings(redis=redis.url, prefix="on-streams"))


def test_every_cluster_primary_is_checked():
    with RedisCluster(durable=True) as cluster:
        open_backends(cluster.url)
        for node in cluster.nodes:
            node.client.config_set("maxmemory-policy", "volatile-lru")
            with pytest.raises(RensouError, match=f":{node.port} has maxmemory-policy volatile"):
                open_backends(cluster.url)
            node.client.config_set("maxmemory-policy", "noeviction")
        url = create_user(cluster.nodes[0], "~*", "+@all", "-cluster")
        with pytest.raises(RensouError, match=r"'cluster\|slots'"):
            connect_redis(url)


def test_checks_fall_back_to_info_and_log_unverified_settings_when_config_is_denied(redis, caplog):
    url = create_user(redis, "~*", "+@all", "-config")
    open_backends(url)
    (message,) = caplog.messages
    assert "appendfsync always" in message and "maxmemory-policy" not in message
    for name, value in (("appendonly", "no"), ("maxmemory-policy", "allkeys-lfu")):
        redis.client.config_set(name, value)
        with pytest.raises(RensouError, match=f"has {name} {value}"):
            open_backends(url)


def test_acl_user_without_info_is_rejected_at_startup(redis, tmp_path):
    url = create_user(redis, "~*", "+@all", "-@dangerous")
    line = run_until_rejected(tmp_path, "run ingest", url)
    assert "'info'" in line and "secret" not in line


def test_error_names_each_missing_permission(redis):
    assert REQUIRED_COMMANDS
    for name in (command.split()[0].lower() for command in REQUIRED_COMMANDS):
        with pytest.raises(RensouError, match=rf"\+{name} |'{name}'") as raised:
            open_backends(create_user(redis, "~*", "+@all", f"-{name}"))
        assert not isinstance(raised.value, UnavailableError)
    with pytest.raises(RensouError, match=r"grant ~rensou:\*"):
        open_backends(create_user(redis, "resetkeys", "~other:*", "+@all"))


def test_required_commands_are_sufficient(redis):
    names = [command.split()[0] for command in REQUIRED_COMMANDS]
    optional = ["CLIENT", "CONFIG|GET", "EXEC", "MULTI", "WATCH"]
    url = create_user(redis, "~rensou:*", *(f"+{name}" for name in names + optional))
    with Serve(*REPEATABLE, "--redis", url, "--counters-from", "0") as serve:
        serve.issue_token("user", "user-0")
        serve.client.send(Community(1).generate_events(600))
        serve.client.settle()
        fetch_query_responses(serve.client)
    assert [entry["object"] for entry in redis.client.acl_log()] == []
