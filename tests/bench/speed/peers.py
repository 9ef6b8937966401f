"""Runs implicit's item-kNN and ALS in process, on the same log, for comparison."""

import json
import warnings
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_matrix

from tests.bench.speed.timing import time_call


class Peer:
    def __init__(self, model, user_matrix, queries, refits_user):
        self.refit_seconds = round(time_call(model.fit, user_matrix, show_progress=False), 1)
        self.queries = {
            kind: [row.astype(user_matrix.dtype) for row in queries[kind]] for kind in queries
        }
        self._model, self._refits_user = model, refits_user

    def recommend_pages(self, row):
        self._model.recommend(0, row, 10, recalculate_user=self._refits_user)


def fit_peers(workload):
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import BM25Recommender

    warnings.simplefilter("ignore")
    page_ids, pages_by_cluster = {}, defaultdict(set)
    for event in map(json.loads, workload.lines):
        for tag in (None, *event.get("tags", ())) if "user" in event else ():
            pages_by_cluster[event["user"], tag].add(
                page_ids.setdefault(event["url"], len(page_ids))
            )

    def build_matrix(rows):
        row_offsets = np.cumsum([0, *map(len, rows)])
        columns = [page for row in rows for page in row]
        return csr_matrix(
            (np.ones(len(columns), np.float32), columns, row_offsets), (len(rows), len(page_ids))
        )

    user_matrix = build_matrix(
        [user_pages for (_, tag), user_pages in pages_by_cluster.items() if tag is None]
    )
    queries = {
        kind: [
            build_matrix([pages_by_cluster[query["user"], query.get("tag")]])
            for query in kind_queries
        ]
        for kind, kind_queries in workload.queries.items()
    }
    als = AlternatingLeastSquares(128, iterations=12, random_state=0)
    return {
        "item-kNN": Peer(BM25Recommender(K=200), user_matrix.astype(np.float64), queries, False),
        "ALS": Peer(als, user_matrix, queries, True),
    }
