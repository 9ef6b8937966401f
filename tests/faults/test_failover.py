"""Redis failovers: behind one address, with Sentinel, and in a cluster."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from rensou.backends import Backends
from rensou.errors import InvalidError, RensouError, UnavailableError
from rensou.log import LOG_GROUPS, Topic, open_log
from rensou.settings import Settings
from rensou.store import change_log
from rensou.store.connection import connect_redis, translate_redis_errors
from rensou.store.fence import FencedJob, run_fenced
from rensou.store.keys import Keys
from tests.log.reading import get_record_values, poll_records
from tests.servers.process import HOST, find_free_port, wait_until
from tests.servers.proxy import Proxy
from tests.servers.redis import REPLICATION_OPTIONS, RedisCluster, RedisServer, is_replicating
from tests.servers.sentinel import PRIMARY_NAME, SentinelGroup
from tests.servers.serve import REPEATABLE, Serve


class Endpoint:
    """A primary and a replica behind one address."""

    def __init__(self, cleanup):
        self.old_primary, self.new_primary = (
            cleanup.enter_context(RedisServer(durable=True, **REPLICATION_OPTIONS))
            for _ in range(2)
        )
        self.new_primary.client.replicaof(HOST, self.old_primary.port)
        wait_until(lambda: is_replicating(self.new_primary), "the replica")
        self.proxy = cleanup.enter_context(Proxy(self.old_primary.port))
        self.url = f"redis://{HOST}:{self.proxy.port}"

    def stop_replication(self):
        """Detach the replica after it has received all earlier writes."""
        wait_for_replication(self.old_primary, self.new_primary)
        self.new_primary.client.replicaof("NO", "ONE")

    def demote_primary(self):
        self.old_primary.client.replicaof(HOST, self.new_primary.port)

    def switch_address(self):
        self.proxy.target_port = self.new_primary.port

    def switch_silently(self):
        """Fail over and close idle connections, so that redis-py reconnects without an error."""
        self.switch_address()
        self.old_primary.kill()
        wait_until(lambda: not self.proxy.relays, "the proxy to close its connections")


def wait_for_replication(primary, replica):
    offset = primary.client.info("replication")["master_repl_offset"]
    wait_until(
        lambda: replica.client.info("replication")["master_repl_offset"] >= offset, "replication"
    )


def retry_until_available(operation):
    def try_operation():
        with suppress(UnavailableError), translate_redis_errors():
            return [operation()]

    return wait_until(try_operation, "Redis")[0]


def fill_pool(client):
    """Leave several idle connections in the client's pool."""
    pool = client.connection_pool
    for connection in [pool.get_connection() for _ in range(4)]:
        pool.release(connection)


def read_pool_ports(client):
    """Return the server ports of several connections that are checked out concurrently."""
    pool = client.connection_pool
    connections, ports = [pool.get_connection() for _ in range(4)], set()
    for connection in connections:
        connection.send_command("CONFIG", "GET", "port")
        ports.add(int(connection.read_response()[1]))
        pool.release(connection)
    return ports


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def endpoint(cleanup):
    return Endpoint(cleanup)


def write_fenced(client, command_count):
    return run_fenced(client, FencedJob("{a}", "fence", "0", [("SET", "{a}b", 1)] * command_count))


WRITES = {
    "command": lambda client: client.set("{a}b", 1),
    "script": lambda client: client.eval("return redis.call('SET', KEYS[1], 1)", 1, "{a}b"),
    "pipeline": lambda client: client.pipeline(transaction=False).set("{a}b", 1).execute(),
    "fenced script": lambda client: write_fenced(client, 1),
    "fenced transaction": lambda client: write_fenced(client, 1000),
}


@pytest.mark.parametrize("kind", WRITES)
def test_readonly_error_reconnects_every_pooled_connection(endpoint, cleanup, kind):
    client = cleanup.enter_context(closing(connect_redis(endpoint.url)))
    fill_pool(client)
    endpoint.stop_replication()
    endpoint.demote_primary()
    endpoint.switch_address()
    with pytest.raises(UnavailableError, match="READONLY"), translate_redis_errors():
        WRITES[kind](client)
    WRITES[kind](client)
    assert endpoint.new_primary.client.get("{a}b") == b"1"
    assert read_pool_ports(client) == {endpoint.new_primary.port}


def test_timeout_reconnects_every_pooled_connection(endpoint, cleanup):
    client = cleanup.enter_context(closing(connect_redis(f"{endpoint.url}?socket_timeout=1")))
    fill_pool(client)
    endpoint.stop_replication()
    endpoint.proxy.unreachable_ports.add(endpoint.old_primary.port)
    endpoint.switch_address()
    with pytest.raises(UnavailableError, match="Timeout"), translate_redis_errors():
        client.set("a", 1)
    assert read_pool_ports(client) == {endpoint.new_primary.port}


def test_blocked_read_raises_unavailable_on_demotion(endpoint, cleanup):
    change_logs = change_log.ChangeLogReader(
        cleanup.enter_context(closing(connect_redis(endpoint.url))), Keys("rensou")
    )
    endpoint.stop_replication()
    with ThreadPoolExecutor(1) as thread:
        read_future = thread.submit(change_logs.read_entries, {("usermodel", 0): 0}, 8)
        wait_until(
            lambda: endpoint.old_primary.client.info()["blocked_clients"], "the read to block"
        )
        endpoint.demote_primary()
        with pytest.raises(UnavailableError):
            read_future.result()


def test_only_writing_services_are_unready_on_replica(endpoint, cleanup):
    def is_ready(backends, service):
        with suppress(UnavailableError):
            asyncio.run(backends.require_writable([service]))
            return True
        return False

    streams_backends, kafka_backends = (
        cleanup.enter_context(closing(Backends(Settings(redis=endpoint.url, kafka=kafka))))
        for kafka in ("", f"{HOST}:{find_free_port()}")
    )
    services = ["recommender", "ingest", "collector", "usermodel"]
    endpoint.stop_replication()
    endpoint.demote_primary()
    assert [name for name in services if is_ready(streams_backends, name)] == ["recommender"]
    assert [name for name in services if is_ready(kafka_backends, name)] == [
        "recommender",
        "ingest",
    ]
    endpoint.switch_address()
    assert all(is_ready(streams_backends, name) for name in services)


def test_change_log_rollback_is_detected_at_same_offset(endpoint, cleanup):
    keys, log_id = Keys("rensou"), ("usermodel", 0)
    change_logs = change_log.ChangeLogReader(
        cleanup.enter_context(closing(connect_redis(endpoint.url))), keys
    )
    endpoint.stop_replication()
    for server, record in ((endpoint.old_primary, b"lost"), (endpoint.new_primary, b"kept")):
        entry = change_log.ChangeLogEntry(0, 2, 0.0, [record])
        server.client.execute_command(
            *change_log.build_append_command(keys.get_change_log_key(*log_id), entry)
        )
    assert change_logs.read_entries({log_id: 0}, 0)[log_id][0].records == [b"lost"]
    endpoint.switch_silently()
    with pytest.raises(UnavailableError, match="failed over"):
        change_logs.read_entries({log_id: 2}, 0)
    assert change_logs.read_entries({log_id: 0}, 0)[log_id][0].records == [b"kept"]


def test_log_never_reuses_offsets_of_lost_records(endpoint, cleanup):
    log = open_log(Settings(), cleanup.enter_context(closing(connect_redis(endpoint.url))))
    log.append(Topic.LOG, [(0, b"replicated")])
    endpoint.stop_replication()
    lost_end_offset = log.append(Topic.LOG, [(0, b"lost")] * 3)[0]
    endpoint.switch_silently()
    # One worker stores the lost records' effects after the failover. The other never read them.
    leading_reader, lagging_reader = (
        cleanup.enter_context(
            closing(
                log.create_reader(
                    Topic.LOG, group, lambda partition, offset=offset: offset * (partition == 0)
                )
            )
        )
        for group, offset in zip(LOG_GROUPS, (lost_end_offset, 0), strict=True)
    )
    assert leading_reader.poll(0.1) == {}
    end_offsets = log.append(Topic.LOG, [(0, b"new")] * 2)
    assert get_record_values(poll_records(leading_reader, 2)) == {0: [b"new"] * 2}
    assert get_record_values(poll_records(lagging_reader, 3)) == {
        0: [b"replicated", b"new", b"new"]
    }
    for reader in (leading_reader, lagging_reader):
        reader.commit(end_offsets)
    assert (log.get_bounds(Topic.LOG)[0], log.read_state_fields("bytes:all")) == (
        (end_offsets[0], end_offsets[0]),
        [0],
    )


def test_cluster_reader_reports_lost_state_and_continues(
    redis_cluster_url, prefix, cleanup, caplog
):
    client = cleanup.enter_context(closing(connect_redis(redis_cluster_url)))
    log = open_log(Settings(prefix=prefix), client)
    end_offsets = log.append(Topic.LOG, [(0, b"trimmed")] * 2)
    for group in LOG_GROUPS:
        with closing(log.create_reader(Topic.LOG, group)) as reader:
            poll_records(reader, 2)
            reader.commit(end_offsets)
    log.append(Topic.LOG, [(0, b"new")])
    with closing(log.create_reader(Topic.LOG, "usermodel", lambda partition: 0)) as reader:
        assert get_record_values(poll_records(reader, 1)) == {0: [b"new"]}
    assert "usermodel for partition 0, offsets 0 to 1" in caplog.text


def test_plain_sentinel_url_survives_failover_and_loss_of_seed_sentinel(cleanup):
    group = cleanup.enter_context(SentinelGroup(password="secret"))
    seed = group.sentinels[-1]
    client = cleanup.enter_context(closing(connect_redis(f"redis://:secret@{HOST}:{seed.port}/2")))
    client.set("a", 1)
    old_primary, new_primary = group.servers
    wait_for_replication(old_primary, new_primary)
    seed.kill()
    old_primary.kill()
    assert retry_until_available(lambda: client.incr("a")) == 2
    assert new_primary.client.info("keyspace")["db2"]["keys"] == 1


def test_client_disconnects_from_old_primary_that_still_accepts_writes(cleanup):
    group = cleanup.enter_context(SentinelGroup(sentinel_count=1))
    (old_primary, new_primary), (sentinel,) = group.servers, group.sentinels
    # The Sentinel cannot demote it or close its connections, as across a partition.
    old_primary.client.execute_command(
        "ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client"
    )
    client = cleanup.enter_context(closing(connect_redis(group.url)))
    fill_pool(client)
    sentinel.client.sentinel_failover(PRIMARY_NAME)
    wait_until(
        lambda: (
            client.set("a", 1)
            and new_primary.client.get("a")
            and read_pool_ports(client) == {new_primary.port}
        ),
        "the client to reconnect to the new primary",
    )
    assert old_primary.client.info("replication")["role"] == "master"


def test_sentinel_url_supports_tls_passwords_and_unreachable_sentinel(cleanup, certificates):
    group = cleanup.enter_context(
        SentinelGroup(1, sentinel_password="other", password="p@ss", certificates=certificates)
    )
    url = (
        f"rediss+sentinel://:p%40ss@{HOST}:{find_free_port()},{group.addresses}/{PRIMARY_NAME}"
        f"?ssl_ca_certs={certificates.authority}&sentinel_password=other"
    )
    with closing(connect_redis(url)) as client:
        client.set("a", 1)
    assert group.servers[0].client.get("a") == b"1"
    for valid_part, invalid_part, message in (
        ("=other", "=wrong", "Sentinel rejected the password"),
        ("p%40ss", "wrong", "Redis rejected the password"),
        (f"/{PRIMARY_NAME}", "/absent", f"monitors {PRIMARY_NAME}: name one"),
    ):
        with pytest.raises(RensouError, match=message):
            Backends(Settings(redis=url.replace(valid_part, invalid_part)))


def test_sentinel_with_two_primaries_requires_primary_name(cleanup):
    group = cleanup.enter_context(SentinelGroup(sentinel_count=1))
    (sentinel,) = group.sentinels
    sentinel.client.sentinel_monitor("second", HOST, find_free_port(), 1)
    with pytest.raises(InvalidError, match=f"monitors {PRIMARY_NAME}, second: name one"):
        connect_redis(sentinel.url)


@pytest.mark.parametrize("url", ["redis+sentinel:///main", "redis+sentinel://:se/cret@host/main"])
def test_malformed_sentinel_url_is_rejected_without_quoting_it(url):
    with pytest.raises(InvalidError, match=r"^redis: ") as raised:
        connect_redis(url)
    assert "'se'" not in str(raised.value)


def test_cluster_client_survives_loss_of_seed_node(cleanup):
    cluster = cleanup.enter_context(RedisCluster(with_replicas=True))
    client = cleanup.enter_context(closing(connect_redis(cluster.url)))
    change_logs, old_primary = change_log.ChangeLogReader(client, Keys("rensou")), cluster.nodes[0]
    key = next(
        k for k in ("{a}", "{b}", "{c}") if client.get_node_from_key(k).port == old_primary.port
    )
    job = FencedJob(key, "fence", "0", [("INCRBY", f"{key}count", 1)] * 1000)
    run_fenced(client, job)
    change_logs.begin_snapshot()
    wait_for_replication(old_primary, cluster.get_replica(old_primary))
    old_primary.kill()
    assert retry_until_available(lambda: run_fenced(client, job))[-1] == 2000
    with pytest.raises(UnavailableError, match="failed over"):
        change_logs.read_entries({("usermodel", 0): 0}, 0)
    assert change_logs.read_entries({("usermodel", 0): 0}, 0) == {}


def test_failover_without_kafka_loses_only_unreplicated_events(endpoint):
    def send_bookmark(name):
        event = {"type": "bookmark", "user": "aoi", "url": f"https://a.example/{name}"}
        serve.client.send([event], wait=True)

    def read_saved_names():
        return {
            item["url"].rpartition("/")[2] for item in serve.get_items("/v1/bookmarks", user="aoi")
        }

    with Serve(*REPEATABLE, "--redis", endpoint.url) as serve:
        send_bookmark("replicated")
        endpoint.stop_replication()
        send_bookmark("lost")
        assert read_saved_names() == {"replicated", "lost"}
        endpoint.demote_primary()
        assert serve.http.get("/readyz").status_code == 503
        endpoint.switch_address()
        send_bookmark("new")
        assert serve.http.get("/readyz").status_code == 200
        assert read_saved_names() == {"replicated", "new"}
        serve.client.settle()
        assert "raceback" not in serve.output.read_text()
