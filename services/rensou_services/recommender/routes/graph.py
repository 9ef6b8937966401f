"""`GET /v1/graph`: a user's word graph, with the associations that model C predicts."""

from typing import Annotated

import numpy as np
from fastapi import Query as Parameter
from fastapi import Request, Response

from rensou.kernels.arrays import Matrix
from rensou.ranking.query import Query
from rensou.ranking.word_graphs import MAX_WORDS, build_user_model, get_user_graph
from rensou.responses import Edge, Graph, Node
from rensou.view.view import View
from rensou.web.access import (
    READ_TOKEN_KINDS,
    allow_tokens,
    create_router,
)
from rensou.web.bodies import build_json_response, build_openapi_options
from rensou_services.recommender.routes.parameters import (
    parse_optional_tag,
    resolve_required_user,
    round_score,
)
from rensou_services.recommender.service import get_recommender

router = create_router("Word graphs")

_MAX_EDGES_PER_NODE = 20


@router.get("/v1/graph", **build_openapi_options(Graph))
@allow_tokens(*READ_TOKEN_KINDS)
async def get_graph(
    request: Request,
    user: str | None = None,
    tag: str | None = None,
    limit: Annotated[int, Parameter(ge=1, le=1000)] = 100,
) -> Response:
    """The `limit` heaviest words and the heaviest edges between them. A `predicted` edge joins
    words that share no key sentence, and weighs what the diffusion kernel gives it.
    """
    name, tag = resolve_required_user(request, user), parse_optional_tag(tag)
    service = get_recommender(request)

    def build_graph(view: View) -> Graph:
        return _build_graph(service.create_query(view, name, tag), limit)

    return build_json_response(await service.read_view(build_graph, is_slow=True, user=name))


def _build_graph(query: Query, limit: int) -> Graph:
    max_diffused = MAX_WORDS["diffusion"]
    graph = get_user_graph(query, max_diffused if limit <= max_diffused else MAX_WORDS["words"])
    if not len(graph.words):
        return Graph([], [], "This user has no pages with a title or text.")
    corpus, matrix = query.view.texts.corpus, graph.matrix[:limit, :limit]
    documents = [corpus.documents[row] for row in query.text_seeds[1].tolist()]
    tokens = np.concatenate([part for document in documents if document for part in document.parts])
    words = corpus.vocabulary.get_frequent_forms(graph.words[:limit], tokens)
    size = min(len(words), max_diffused)
    diffused = build_user_model(query, "diffusion").matrix[:size, :size]
    predicted = diffused * (matrix[:size, :size] == 0)
    edges = _list_heaviest_edges(matrix, words, _MAX_EDGES_PER_NODE * limit, is_predicted=False)
    edges += _list_heaviest_edges(predicted, words, (size + 1) // 2, is_predicted=True)
    return Graph(list(map(Node, words, matrix.diagonal().tolist(), strict=True)), edges)


def _list_heaviest_edges(
    matrix: Matrix, words: list[str], count: int, is_predicted: bool
) -> list[Edge]:
    rows, columns = np.nonzero(np.triu(matrix, 1))
    top = np.argsort(-matrix[rows, columns], kind="stable")[:count]
    return [
        Edge(words[i], words[j], round_score(matrix[i, j]), is_predicted)
        for i, j in zip(rows[top].tolist(), columns[top].tolist(), strict=True)
    ]
