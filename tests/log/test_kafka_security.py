"""Tests of TLS, SASL and ACLs."""

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from rensou.errors import InvalidError, RensouError, UnavailableError
from rensou.log import Topic
from rensou.log.kafka_client import create_client
from rensou.settings import Settings
from rensou.store.members import list_live_members
from tests.log.deployment import build_bookmark
from tests.log.reading import get_record_values, poll_records
from tests.servers.kafka import SecureKafkaServer
from tests.servers.process import HOST, find_free_port, wait_until

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def secure_settings(certificates):
    with SecureKafkaServer(certificates) as server:
        yield {
            "kafka": server.address,
            "kafka_protocol": "SASL_SSL",
            "kafka_ca_file": str(certificates.authority),
            "kafka_cert_file": str(certificates.certificate),
            "kafka_key_file": str(certificates.key),
            "kafka_username": "admin",
            "kafka_password": server.PASSWORD,
        }


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_log_round_trips_records_over_tls_with_sasl(
    open_test_log, create_reader, secure_settings, mechanism
):
    log = open_test_log(**secure_settings, kafka_sasl_mechanism=mechanism)
    log.append(Topic.LOG, [(0, b"a")])
    assert get_record_values(poll_records(create_reader(log), 1)) == {0: [b"a"]}


def test_wrong_password_raises_authentication_error_without_leaking_it(
    open_test_log, secure_settings
):
    with pytest.raises(RensouError, match="rejected the user name or password") as error_info:
        open_test_log(**secure_settings | {"kafka_password": "not-this-one"})
    assert not isinstance(error_info.value, UnavailableError)
    assert "not-this-one" not in str(error_info.value)


def test_untrusted_broker_certificate_is_rejected(open_test_log, secure_settings):
    with pytest.raises(UnavailableError, match="certificate verify failed"):
        open_test_log(**secure_settings | {"kafka_ca_file": ""})


def grant_operations(admin, prefix, resource_type, *operations):
    pattern = ResourcePattern(resource_type, f"{prefix}.", ACLResourcePatternType.PREFIXED)
    admin.create_acls(
        [
            ACL("User:limited", "*", operation, ACLPermissionType.ALLOW, pattern)
            for operation in operations
        ]
    )


def test_read_and_write_acls_suffice_and_missing_erasure_acls_are_reported(
    open_test_log, create_deployment, secure_settings, prefix, exit_stack, caplog
):
    limited_settings = secure_settings | {"kafka_username": "limited"}
    admin = exit_stack.enter_context(create_client(KafkaAdminClient, Settings(**secure_settings)))

    def get_open_error():
        try:
            open_test_log(**limited_settings)
        except RensouError as error:
            return str(error)
        return ""

    assert f"denied access to the topic {prefix}." in get_open_error()
    grant_operations(admin, prefix, ResourceType.GROUP, ACLOperation.READ)
    grant_operations(admin, prefix, ResourceType.TOPIC, ACLOperation.READ, ACLOperation.WRITE)
    wait_until(lambda: "cannot be created" in get_open_error(), "the ACLs to apply")
    topics = {f"{prefix}.{topic}": {"num_partitions": 1} for topic in ("events", "log", "dead")}
    admin.create_topics(topics, wait_for_metadata=True)
    deployment = create_deployment(**limited_settings, erasure_period=3)

    def wait_for_problem(text):
        def is_reported():
            members = list_live_members(deployment.redis, deployment.keys)
            return any(text in (member.problem or "") for member in members)

        wait_until(is_reported, text)
        assert f"forgotten users stay readable in Kafka, and its topics grow: {text}" in caplog.text

    with deployment.run_workers():
        end_offsets = deployment.apply_events([build_bookmark("aoi", "a")])
        deployment.wait_until_caught_up()
        assert "cannot read cleanup.policy, min.insync.replicas, retention.bytes" in caplog.text
        wait_for_problem(f"the Kafka topic {prefix}.state cannot be created")
        admin.create_topics({f"{prefix}.state": {"num_partitions": 3}})
        wait_for_problem(f"the Kafka user lacks Delete on the topic {prefix}.log")
        grant_operations(admin, prefix, ResourceType.TOPIC, ACLOperation.DELETE)
        deployment.wait_until_truncated(end_offsets)

    # The topics have the broker's default retention.
    grant_operations(admin, prefix, ResourceType.TOPIC, ACLOperation.DESCRIBE_CONFIGS)
    wait_until(
        lambda: f"{prefix}.log has retention.ms=604800000" in get_open_error(), "the rejection"
    )


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"kafka_protocol": "TLS"}, "kafka_protocol"),
        ({"kafka_username": "someone"}, "kafka_protocol"),
        ({"kafka_ca_file": "authority.pem"}, "kafka_protocol"),
        ({"kafka_protocol": "SASL_SSL"}, "kafka_username"),
        ({"kafka_protocol": "SASL_SSL", "kafka_sasl_mechanism": "MD5"}, "kafka_sasl_mechanism"),
        ({"kafka_protocol": "SSL", "kafka_ca_file": "missing.pem"}, "kafka_ca_file"),
        ({"kafka_protocol": "SSL", "kafka_cert_file": "missing.pem"}, "kafka_cert_file"),
        ({"kafka": f"{HOST}:port"}, "kafka: "),
    ],
)
def test_invalid_setting_is_named_in_error(open_test_log, options, field):
    with pytest.raises(InvalidError, match=f"^{field}"):
        open_test_log(**{"kafka": f"{HOST}:{find_free_port()}"} | options)
