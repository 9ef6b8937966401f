"""Dead letters: events that failed permanently, stored so that they can be listed and retried."""

import re
from dataclasses import dataclass

import msgspec

from rensou.errors import TooLargeError
from rensou.log import Log, Topic
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.keys import Keys
from rensou.store.layout import WORKERS

RECOMMENDER = "recommender"
"""The service whose dead letters are quarantined records, which are stored only in Redis."""
SERVICES = ("ingest", *WORKERS, RECOMMENDER)
MAX_LETTERS = 1000
MAX_LETTER_LENGTH = 100_000

_CREDENTIALS = re.compile(r'(?<=[/\\]/)[^/\s"]*@')


class Letter(msgspec.Struct):
    id: str
    """Derived from the event's log position, so that writing the dead letter is idempotent."""
    service: str
    time: float
    error: str
    event: str


@dataclass(frozen=True)
class DeadLetters:
    """The dead-letter store. Redis has each service's latest letters, truncated to
    `MAX_LETTER_LENGTH`, and Kafka has all recent ones.
    """

    redis: Redis
    keys: Keys
    kafka: Log | None = None

    def add_letters(self, letters: list[Letter]) -> None:
        """Store `letters`, which must all belong to the same service."""
        for letter in letters:
            letter.event = _CREDENTIALS.sub("", letter.event)
        if self.kafka:
            try:
                self.kafka.append(
                    Topic.DEAD, [(0, msgspec.json.encode(letter)) for letter in letters]
                )
            except TooLargeError:
                self.kafka.append(
                    Topic.DEAD, [(0, _encode_truncated(letter)) for letter in letters]
                )
        key = self.keys.get_dead_letters_key(letters[0].service)
        with translate_redis_errors():
            self.redis.hset(
                key,
                mapping={letter.id: _encode_truncated(letter) for letter in letters[-MAX_LETTERS:]},
            )
            if self.redis.hlen(key) > MAX_LETTERS:
                self.remove_letters(self.read_letters(letters[0].service)[MAX_LETTERS * 9 // 10 :])

    def read_letters(self, *services: str) -> list[Letter]:
        """Return the dead letters of `services` (by default, of all services), newest first."""
        with translate_redis_errors():
            letters = [
                msgspec.json.decode(letter, type=Letter)
                for service in services or SERVICES
                for letter in self.redis.hvals(self.keys.get_dead_letters_key(service))
            ]
        return sorted(letters, key=lambda letter: (letter.time, letter.id), reverse=True)

    def count_letters(self) -> int:
        with translate_redis_errors():
            return sum(
                self.redis.hlen(self.keys.get_dead_letters_key(service)) for service in SERVICES
            )

    def remove_letters(self, letters: list[Letter]) -> None:
        with translate_redis_errors():
            for letter in letters:
                self.redis.hdel(self.keys.get_dead_letters_key(letter.service), letter.id)

    def forget_user(self, service: str, user: str) -> None:
        """Remove the dead letters of `service`, and the quarantined records, that belong to
        `user`.
        """
        letters = self.read_letters(*{service, RECOMMENDER})
        self.remove_letters([letter for letter in letters if _belongs_to_user(letter.event, user)])


def _encode_truncated(letter: Letter) -> bytes:
    truncated = msgspec.structs.replace(letter, event=letter.event[:MAX_LETTER_LENGTH])
    return msgspec.json.encode(truncated)


def _belongs_to_user(event: str, user: str) -> bool:
    try:
        return str(msgspec.json.decode(event)["user"]) == user
    except msgspec.DecodeError, RecursionError, LookupError, TypeError:
        # The `user` field cannot be decoded, so any occurrence of the name is a match.
        return user in event
