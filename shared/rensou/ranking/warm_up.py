"""Compiles or loads every kernel before the first query, by using each on a tiny view."""

import os
import subprocess
import sys
import threading
from itertools import product

import numpy as np
from numba.core import event

from rensou.ranking.methods import build_methods
from rensou.ranking.model import get_default_models
from rensou.ranking.query import Query
from rensou.settings import EVENT_CLOCK, Settings
from rensou.store.layout import CLUSTER_STATS
from rensou.store.records import Bookmark, Record, TextPart, TextRecord, TextSource, Visit
from rensou.view.view import View


class _NotCachedError(Exception):
    pass


class _CompilationGuard(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


def load_kernels() -> None:
    """Load the kernels from the cache. A subprocess compiles them, since that retains 250 MB."""
    try:
        with event.install_listener("numba:compile", _CompilationGuard()):
            _call_kernels()
    except _NotCachedError:
        command = [sys.executable, "-P", "-m", __name__]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
            child.wait()
        _call_kernels()


def _call_kernels() -> None:
    view, records = View(Settings(now=EVENT_CLOCK)), list[Record]()
    for number, page in product(range(5), range(9)):
        user, url, time = str(number), f"https://example.com/{page}", page * 1000.0
        if number or page < 6:
            records.append(Bookmark(user, page, 0, time, url, ("b" if page % 2 else "a",)))
            records.append(Visit(user, page, time, url))
            records.append(
                TextRecord(user, page, TextSource.BOOKMARK, TextPart.BODY, time, "one two")
            )
    # The second pass replaces records.
    for _ in range(2):
        view.apply_records(CLUSTER_STATS, records)
        view.texts.update_documents()

    view.get_urls_and_titles(view.saves.all_pages[0])
    queries = Query.for_user(view, "0"), Query.for_user(view, "0", "a")
    methods = [
        method
        for name, method in build_methods(get_default_models()).items()
        if name != "diffusion"
    ]
    for query, method in product(queries, methods):
        ranking = method.rank_pages(query, 10)
        ranking.explain(np.arange(len(ranking.pages), dtype=np.int32))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _call_kernels()
