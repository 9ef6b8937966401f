"""The ranking models in Redis, and the requests to train new ones."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from rensou.formats import FORMAT, require_format
from rensou.responses import Fit
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.keys import Keys


class StoredModel(msgspec.Struct):
    """Weights by feature name, so that a model still loads after signals are added or removed."""

    inputs: dict[str, list[float]]
    bias: list[float]
    outputs: list[float]
    wide: bool


class KindState(msgspec.Struct):
    weights: dict[str, float]
    fit: Fit | None


class ModelSet(msgspec.Struct):
    """The result of the latest training. Each mapping is by kind of query."""

    format: int = FORMAT
    version: int = 0
    time: float = 0.0
    size: int = 0
    """The number of shared events when the training was requested."""
    scorers: dict[str, StoredModel] = {}
    kinds: dict[str, KindState] = {}


class TrainingState(NamedTuple):
    requested: int = 0
    """The number of explicit requests so far."""
    served: int = 0
    """How many of those a finished run has served."""
    failed: int = 0
    """How many had been made when a run last failed."""
    due_version: int = 0
    """The version that should be trained without a request, unless it exists."""
    size: int = 0


@dataclass(frozen=True)
class ModelStore:
    redis: Redis
    keys: Keys

    def read_version(self) -> int:
        with translate_redis_errors():
            return int(self.redis.hget(self.keys.blend(), "version") or 0)

    def read_models(self) -> ModelSet:
        with translate_redis_errors():
            data = self.redis.hget(self.keys.blend(), "blend")
        models = msgspec.json.decode(data or b"{}", type=ModelSet)
        require_format(models.format, "Redis")
        return models

    def write_models(self, models: ModelSet) -> None:
        fields = {"version": models.version, "blend": msgspec.json.encode(models)}
        with translate_redis_errors():
            self.redis.hset(self.keys.blend(), mapping=fields)

    def read_state(self) -> TrainingState:
        with translate_redis_errors():
            fields = self.redis.hgetall(self.keys.get_training_state_key())
        return TrainingState(*(int(fields.get(name.encode(), 0)) for name in TrainingState._fields))

    def update_state(self, **fields: int) -> None:
        with translate_redis_errors():
            self.redis.hset(self.keys.get_training_state_key(), mapping=fields)

    def request_training(self, size: int) -> int:
        """Return the number of this request."""
        self.update_state(size=size)
        with translate_redis_errors():
            return int(self.redis.hincrby(self.keys.get_training_state_key(), "requested", 1))
