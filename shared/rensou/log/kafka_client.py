"""Creates kafka-python clients from `Settings`, and translates their errors to Rensou's."""

import re
import ssl
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from threading import Lock, Thread
from typing import Any, NamedTuple

from kafka import errors
from kafka.net.compat import KafkaNetClient

from rensou.errors import InvalidError, RensouError, TooLargeError, UnavailableError
from rensou.settings import Settings

# kafka-python has no type annotations.
Client = Any

CONNECT_TIMEOUT_MS = 3000
REQUEST_TIMEOUT_MS = 5000

_SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_AUTHENTICATION_ERRORS: tuple[type[Exception], ...] = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
)


@contextmanager
def translate_kafka_errors() -> Iterator[None]:
    """Translate Kafka errors to `UnavailableError`, except those that a retry cannot resolve."""
    try:
        yield
    except errors.SaslAuthenticationFailedError as error:
        raise RensouError(f"Kafka rejected the user name or password: {error}") from error
    except errors.UnsupportedSaslMechanismError as error:
        raise InvalidError(f"kafka_sasl_mechanism: {error}") from error
    except errors.InvalidSessionTimeoutError as error:
        raise InvalidError("kafka_session: outside the range that the brokers allow") from error
    except errors.AuthorizationError as error:
        raise RensouError(f"Kafka denied access: {error}") from error
    except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
        raise TooLargeError("a record exceeds the Kafka topic's max.message.bytes") from error
    except errors.KafkaError as error:
        raise UnavailableError(f"Kafka is unavailable: {error}") from error


@contextmanager
def acquire_with_timeout(lock: Lock) -> Iterator[None]:
    """Acquire `lock` with a timeout, so that callers do not time out serially in an outage."""
    if not lock.acquire(timeout=CONNECT_TIMEOUT_MS / 1000):
        raise UnavailableError("Kafka is unavailable: timed out waiting for an earlier request")
    try:
        yield
    finally:
        lock.release()


def call_with_timeout[T](function: Callable[[], T], timeout: float) -> T:
    """Call `function` in a thread, and raise `UnavailableError` after `timeout` seconds.

    Some client calls wait for the network thread with no timeout of their own.
    """
    future: Future[T] = Future()

    def call_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = Thread(target=call_function, name="kafka call", daemon=True)
    thread.start()
    thread.join(timeout)
    if not future.done():
        raise UnavailableError(f"Kafka is unavailable: no response in {timeout:.0f} seconds")
    return future.result()


def create_client(
    client_type: Callable[..., Client], settings: Settings, **options: object
) -> Client:
    """Return a producer, consumer or admin client that is connected to a broker."""
    return call_with_timeout(
        partial(_create_client, client_type, settings, options),
        (CONNECT_TIMEOUT_MS + REQUEST_TIMEOUT_MS) / 1000 + 1,
    )


def _create_client(
    client_type: Callable[..., Client], settings: Settings, options: dict[str, object]
) -> Client:
    monitor = _ConnectionMonitor()
    with translate_kafka_errors():
        try:
            return client_type(
                bootstrap_servers=_parse_brokers(settings),
                client_id=settings.prefix,
                bootstrap_timeout_ms=CONNECT_TIMEOUT_MS,
                request_timeout_ms=REQUEST_TIMEOUT_MS,
                reconnect_backoff_max_ms=1000,
                kafka_client=monitor.create_network_client,
                **_build_security_options(settings),
                **options,
            )
        except errors.KafkaError as error:
            cause = (
                monitor.diagnose_timeout(settings)
                if isinstance(error, errors.KafkaTimeoutError)
                else error
            )
            # A constructor that fails leaks its thread and sockets.
            if monitor.network_client:
                monitor.network_client.close()
            raise cause from None


class _ConnectionFailure(NamedTuple):
    error: Exception
    is_eof: bool
    """Whether the broker closed an established connection."""


class _ConnectionMonitor:
    """Records a client's connection errors, which it reports only as a bootstrap timeout."""

    def __init__(self) -> None:
        self.network_client: Client = None
        self._failures: deque[_ConnectionFailure] = deque(maxlen=10)

    def create_network_client(self, **config: object) -> Client:
        self.network_client = KafkaNetClient(**config)
        manager = self.network_client._manager
        # The client does not pass this option to its cluster metadata, and a topic that a broker
        # creates automatically would have a short retention.
        manager.cluster.config["allow_auto_create_topics"] = False
        get_connection = manager.get_connection

        def get_monitored_connection(*arguments: object, **options: object) -> Client:
            connection = get_connection(*arguments, **options)
            if not manager.bootstrapped:
                connection.close_future.add_errback(partial(self._record_failure, connection))
            return connection

        manager.get_connection = get_monitored_connection
        return self.network_client

    def diagnose_timeout(self, settings: Settings) -> Exception:
        failures = list(self._failures)
        for failure in failures:
            if isinstance(failure.error, _AUTHENTICATION_ERRORS):
                return failure.error
        # The client discards an authentication error that arrives together with the EOF.
        has_reached_login = settings.kafka_username and self.network_client._manager.broker_version
        if has_reached_login and len(failures) > 1 and all(failure.is_eof for failure in failures):
            return RensouError(
                "Kafka rejected the user name or password: every login ends in a disconnect"
            )
        return UnavailableError(
            f"Kafka is unavailable: no {settings.kafka_protocol} connection to {settings.kafka} "
            f"({failures[0].error if failures else 'no response'})"
        )

    def _record_failure(self, connection: Client, error: Exception) -> None:
        # A connection has a parser once it is established. The argument of the error is the
        # underlying exception after a socket error, and a message after an EOF.
        is_eof = (
            connection.parser is not None
            and isinstance(error, errors.KafkaConnectionError)
            and any(isinstance(argument, str) for argument in error.args)
        )
        self._failures.append(_ConnectionFailure(error, is_eof))


def _parse_brokers(settings: Settings) -> list[str]:
    brokers = [address.strip() for address in settings.kafka.split(",")]
    for broker in brokers:
        match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})", broker)
        if not match or int(match[1]) > 65535:
            raise InvalidError("kafka: expected a comma-separated list of HOST:PORT")
    return brokers


def _build_security_options(settings: Settings) -> dict[str, object]:
    protocol = settings.kafka_protocol
    if protocol not in _SECURITY_PROTOCOLS:
        raise InvalidError(f"kafka_protocol: expected one of {', '.join(_SECURITY_PROTOCOLS)}")
    options: dict[str, object] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = _build_ssl_context(settings)
    elif settings.kafka_ca_file or settings.kafka_cert_file:
        raise InvalidError("kafka_protocol: certificates require SSL or SASL_SSL")
    if protocol.startswith("SASL"):
        if settings.kafka_sasl_mechanism not in _SASL_MECHANISMS:
            raise InvalidError(
                f"kafka_sasl_mechanism: expected one of {', '.join(_SASL_MECHANISMS)}"
            )
        if not (settings.kafka_username and settings.kafka_password):
            raise InvalidError(f"kafka_username, kafka_password: {protocol} requires both")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password
    elif settings.kafka_username:
        raise InvalidError("kafka_protocol: a user name requires SASL_SSL or SASL_PLAINTEXT")
    return options


def _build_ssl_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file or None)
    except OSError as error:
        raise InvalidError(f"kafka_ca_file: {error}") from error
    if settings.kafka_cert_file:
        try:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file or None)
        except OSError as error:
            raise InvalidError(f"kafka_cert_file, kafka_key_file: {error}") from error
    return context
