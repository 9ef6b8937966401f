"""Every setting of the services. Each is an option, `--some-name`, and `RENSOU_SOME_NAME`."""

import re
import time
from dataclasses import dataclass, field

from rensou.errors import InvalidError

EVENT_CLOCK = "events"


def _declare_setting[T](default: T, help: str, group: str) -> T:
    return field(default=default, metadata={"help": help, "group": group})


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = _declare_setting("127.0.0.1", "Address to listen on.", "Server")
    port: int = _declare_setting(8750, "Port to listen on; 0 picks a free one.", "Server")
    api_key: str = _declare_setting("", "The operator's key.", "Server")
    workers: int = _declare_setting(1, "Processes that serve HTTP requests.", "Server")
    cors_origins: str = _declare_setting(
        "", "Origins that browsers may call from, with commas.", "Server"
    )
    now: str = _declare_setting(
        "", "Stop the clock at this time; or `events`, the latest event's time.", "Server"
    )
    log_level: str = _declare_setting("info", "debug, info, warning or error.", "Server")

    prefix: str = _declare_setting("rensou", "Names topics, groups and keys.", "Storage")
    redis: str = _declare_setting(
        "", "redis://, rediss:// or unix:// URL of a server or node.", "Storage"
    )
    kafka: str = _declare_setting("", "Brokers as HOST:PORT, with commas.", "Storage")
    partitions: int = _declare_setting(4, "Partitions of a log that does not exist yet.", "Storage")
    backlog_mb: int = _declare_setting(
        256, "Events that may wait before ingest rejects more.", "Storage"
    )

    kafka_replication: int = _declare_setting(
        0, "Replicas of new topics; 0 is up to three.", "Kafka"
    )
    kafka_session: float = _declare_setting(
        10.0, "Seconds until a silent worker is replaced.", "Kafka"
    )
    erasure_period: float = _declare_setting(
        259_200.0, "Seconds within which a forgotten user is deleted from the topics.", "Kafka"
    )
    kafka_protocol: str = _declare_setting(
        "PLAINTEXT", "Or SSL, SASL_PLAINTEXT, SASL_SSL.", "Kafka"
    )
    kafka_ca_file: str = _declare_setting("", "CA certificates of the brokers.", "Kafka")
    kafka_cert_file: str = _declare_setting("", "Client certificate.", "Kafka")
    kafka_key_file: str = _declare_setting("", "Its private key.", "Kafka")
    kafka_sasl_mechanism: str = _declare_setting(
        "PLAIN", "Or SCRAM-SHA-256, SCRAM-SHA-512.", "Kafka"
    )
    kafka_username: str = _declare_setting("", "SASL user.", "Kafka")
    kafka_password: str = _declare_setting("", "SASL password.", "Kafka")

    p0: float = _declare_setting(0.1, "Probability that unrelated clusters agree.", "Methods")
    p1: float = _declare_setting(0.6, "Probability that related clusters agree.", "Methods")
    key_sentences: int = _declare_setting(20, "Key sentences of a page.", "Methods")
    beta: float = _declare_setting(
        0.3, "Diffusion time, divided by the graph's mean degree.", "Methods"
    )
    auto_tune: bool = _declare_setting(True, "Refit the blend as data grows.", "Methods")
    counters: int = _declare_setting(
        32, "Clusters whose n/k counters are kept in Redis.", "Storage"
    )
    counters_from: int = _declare_setting(
        0, "Pages that a cluster needs to get counters.", "Storage"
    )
    graphs: int = _declare_setting(
        256, "Word graphs of active users that are kept in Redis.", "Storage"
    )

    feed_interval: float = _declare_setting(
        1800.0, "Seconds between two polls of a feed.", "Collecting"
    )
    fetch: bool = _declare_setting(
        False, "Get the text of bookmarked pages that have none.", "Collecting"
    )
    fetch_delay: float = _declare_setting(
        1.0, "Seconds between two fetches from a host.", "Collecting"
    )
    allow_addresses: str = _declare_setting(
        "", "Private hosts or networks that may be fetched, with commas.", "Collecting"
    )
    linkding_url: str = _declare_setting("", "A linkding server to synchronize with.", "Collecting")
    linkding_tokens: str = _declare_setting(
        "", "Its API tokens as USER=TOKEN, with commas.", "Collecting"
    )
    linkding_interval: float = _declare_setting(300.0, "Seconds between two syncs.", "Collecting")
    miniflux_secrets: str = _declare_setting(
        "", "Miniflux's webhook secrets as USER=SECRET, with commas.", "Collecting"
    )

    def __post_init__(self) -> None:
        for name in ("feed_interval", "fetch_delay", "linkding_interval", "erasure_period"):
            if not 0 < getattr(self, name) < 1e9:
                raise InvalidError(f"{name}: must be a number of seconds above zero")
        if bool(self.linkding_url) != bool(self.parse_user_secrets("linkding_tokens")):
            raise InvalidError("linkding_url, linkding_tokens: give both or neither")
        self.parse_user_secrets("miniflux_secrets")
        if not 0 < self.p0 < self.p1 < 1:
            raise InvalidError(f"p0, p1: need 0 < p0 < p1 < 1, not {self.p0} and {self.p1}")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", self.prefix):
            raise InvalidError("prefix: use up to 100 letters, digits, dots, dashes or underscores")
        for name in ("workers", "partitions", "backlog_mb", "key_sentences", "beta"):
            if getattr(self, name) <= 0:
                raise InvalidError(f"{name}: must be above zero")
        for name in ("counters", "counters_from", "graphs"):
            if getattr(self, name) < 0:
                raise InvalidError(f"{name}: must not be negative")
        if not 0 <= self.port <= 65535:
            raise InvalidError("port: must be from 0 to 65535")
        if self.log_level not in ("debug", "info", "warning", "error"):
            raise InvalidError("log_level: use debug, info, warning or error")
        self.get_current_time()

    def parse_user_secrets(self, name: str) -> dict[str, str]:
        """Parse a setting of the form `USER=SECRET,USER=SECRET`. An error never quotes it."""
        pairs = [pair.rpartition("=") for pair in getattr(self, name).split(",") if pair.strip()]
        secrets = {user.strip(): secret.strip() for user, _, secret in pairs}
        if "" in secrets or not all(re.fullmatch(r"[!-~]+", secret) for secret in secrets.values()):
            raise InvalidError(f"{name}: write each as USER=SECRET, with commas between")
        if len(set(secrets.values())) < len(pairs):
            raise InvalidError(f"{name}: a user or a secret is given twice")
        return secrets

    def get_current_time(self) -> float:
        """Return the time in Unix seconds: `now` if it is a time, or else the real time."""
        if self.now in ("", EVENT_CLOCK):
            return time.time()
        from rensou.times import parse_time

        return parse_time(self.now, field="now")

    def get_clock_time(self, latest_event_time: float) -> float:
        """Return the time at which ranking takes place, which may follow the events."""
        return latest_event_time if self.now == EVENT_CLOCK else self.get_current_time()
