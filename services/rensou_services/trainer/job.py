"""One training run, as a process: it reads settings from stdin and prints a new `ModelSet`."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product

import msgspec

from rensou.logs import set_up_logging
from rensou.ranking.model import deserialize_models
from rensou.settings import Settings
from rensou.store.connection import connect_redis
from rensou.store.keys import Keys
from rensou.store.layout import WORKERS, read_stored_partition_count
from rensou.store.models import KindState, ModelSet, ModelStore
from rensou.store.partition import PartitionStore
from rensou.store.records import Record, decode
from rensou_services.trainer.history import collect_history
from rensou_services.trainer.training import train_models

_NICENESS = 15


def run_training(settings: Settings) -> ModelSet:
    """Return the next version of the models. One that validation rejects keeps its old weights."""
    redis, keys = connect_redis(settings.redis), Keys(settings.prefix)

    def scan_records() -> Iterator[Record]:
        for service, partition in product(WORKERS, range(read_stored_partition_count(redis, keys))):
            store = PartitionStore(redis, keys, service, partition)
            for encoded in chain.from_iterable(store.scan_records()):
                # The recommender reports such a record as a dead letter.
                with suppress(msgspec.DecodeError):
                    yield decode(encoded)

    old = ModelStore(redis, keys).read_models()
    new = ModelSet(version=old.version + 1, time=settings.get_current_time(), scorers=old.scorers)
    results = train_models(collect_history(scan_records), settings, deserialize_models(old.scorers))
    for kind, (model, fit, weights) in results.items():
        new.kinds[kind] = KindState(
            weights or old.kinds.get(kind, KindState({}, None)).weights, fit
        )
        if fit.adopted:
            new.scorers[kind] = model.serialize()
    return new


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.nice(_NICENESS)
    set_up_logging(settings.log_level)
    sys.stdout.buffer.write(msgspec.json.encode(run_training(settings)))


if __name__ == "__main__":
    main()
