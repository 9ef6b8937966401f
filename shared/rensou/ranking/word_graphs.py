"""A user's word graph, summed from their pages' graphs, and models A, B and C of it."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int32Array, Matrix
from rensou.kernels.jit import kernel
from rensou.kernels.postings import PostingLists
from rensou.kernels.products import scatter_add_rows
from rensou.kernels.scratch import get_scratch_buffers
from rensou.kernels.sparse import build_indicator
from rensou.kernels.top_k import select_top_k
from rensou.methods.wordgraph import (
    END,
    build_model_a,
    build_model_c,
    compute_similarity,
    traverse_graphs,
)
from rensou.ranking.query import Query, cache_per_query
from rensou.view.corpus import Corpus, DocumentRows

GraphModel = Literal["words", "associations", "diffusion"]

MAX_WORDS: dict[GraphModel, int] = {"words": 2000, "associations": 2000, "diffusion": 300}
BLEND_WORDS = 120


class WordGraph(NamedTuple):
    words: Ids
    """In descending order of node weight."""
    matrix: Matrix

    def compute_similarities(self, documents: DocumentRows) -> Float64Array:
        """Return the similarity to each document's graph, or 0 where there is no text."""
        weights, rows, _ = documents
        if not len(weights.graph_norms):
            return np.zeros(len(rows))
        products = _traverse_rows(self, weights.graphs, rows, accumulate=False)
        return compute_similarity(products, self.matrix, weights.graph_norms.take(rows))

    def find_heaviest_link(self, documents: DocumentRows, row: int) -> list[str]:
        """Return the words of the heaviest edge that the document shares, or else of a node."""
        sentences, zeros = documents.weights.graphs[row], get_scratch_buffers().indexes
        return documents.get_surface_forms(row, _find_heaviest_link(*self, sentences, zeros))


def sum_page_graphs(corpus: Corpus, rows: Ids, word_count: int) -> WordGraph:
    """Return the sum of the graphs of the documents `rows`, on its `word_count` heaviest words."""
    graphs = corpus.weights.graphs
    node_weights = scatter_add_rows(graphs, build_indicator(rows), excluded=END)
    words = select_top_k(node_weights, word_count, corpus.vocabulary.stems.hashes).ids
    graph = WordGraph(words, np.zeros((len(words), len(words)), np.float32))
    _traverse_rows(graph, graphs, rows, accumulate=True)
    return graph


def compute_graph_fingerprint(query: Query) -> int:
    """Return a hash of the page graphs that the query's graph sums, equal in every process."""
    return int(query.view.texts.corpus.weights.graph_hashes.take(query.text_seeds[1]).sum())


@cache_per_query
def get_user_graph(query: Query, word_count: int) -> WordGraph:
    """Return the graph of the query's seeds. usermodel stores that of a whole history."""
    rows, stored = query.text_seeds[1], query.stored if query.is_home else None
    graph = stored.get_word_graph(query, word_count) if stored and len(rows) else None
    return graph or sum_page_graphs(query.view.texts.corpus, rows, word_count)


def build_user_model(query: Query, model: GraphModel) -> WordGraph:
    words, matrix = get_user_graph(query, MAX_WORDS[model])
    if model == "words":
        matrix = build_model_a(matrix)
    elif model == "diffusion":
        matrix = _diffuse_graph(matrix.tobytes(), len(matrix), query.view.settings.beta)
    return WordGraph(words, matrix)


@lru_cache(maxsize=64)
def _diffuse_graph(matrix: bytes, size: int, beta: float) -> Matrix:
    """The cache key is the graph itself, so an entry is never stale."""
    return build_model_c(np.frombuffer(matrix, np.float32).reshape(size, size), beta)


def _traverse_rows(
    graph: WordGraph, lists: PostingLists, rows: Ids, accumulate: bool
) -> Float64Array:
    columns = lists.starts, lists.lengths, lists.items, lists.weights
    zeros = get_scratch_buffers().indexes
    return traverse_graphs(graph.matrix, graph.words, *columns, rows, zeros, accumulate)


@kernel
def _find_heaviest_link(nodes: Ids, matrix: Matrix, sentences: Ids, zeros: Int32Array) -> Ids:
    for node in range(len(nodes)):
        zeros[nodes[node]] = node + 1
    link, edge_weight, node_weight, sentence_start = np.empty(2, np.int32), 0.0, 0.0, 0
    link[0] = END
    for index in range(len(sentences)):
        word, i = sentences[index], zeros[sentences[index]] - 1
        if word == END:
            sentence_start = index + 1
        elif i >= 0:
            if not edge_weight and matrix[i, i] > node_weight:
                link[0], node_weight = word, matrix[i, i]
            for other in sentences[sentence_start:index]:
                if zeros[other] and matrix[i, zeros[other] - 1] > edge_weight:
                    link[0], link[1], edge_weight = other, word, matrix[i, zeros[other] - 1]
    for word in nodes:
        zeros[word] = 0
    return link[: 2 if edge_weight else 1]
