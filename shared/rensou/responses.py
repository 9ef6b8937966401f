"""The response bodies of the HTTP API, which the server encodes and the client decodes."""

from typing import Literal

from msgspec import Struct

SupersededReason = Literal["newer_event", "forgotten", "repeated_forget"]


class Items[T](Struct, omit_defaults=True):
    items: list[T]
    next: str | None
    hint: str | None = None
    """The reason why `items` is empty."""


class Rejected(Struct):
    index: int
    error: str


class Superseded(Struct):
    """An accepted event that had no effect because of previously stored state."""

    index: int
    reason: SupersededReason


class Receipt(Struct, omit_defaults=True):
    accepted: int
    rejected: list[Rejected]
    superseded: list[Superseded] = []
    """Reported only with `wait=true`, and omitted when empty."""


class Recommendation(Struct):
    url: str
    title: str | None
    score: float
    reasons: list[str]


class TagCount(Struct):
    tag: str
    count: int


class SuggestedTag(Struct):
    tag: str
    score: float


class Bookmark(Struct):
    url: str
    title: str | None
    tags: list[str]
    private: bool
    time: str


class Neighbor(Struct):
    user: str
    tag: str
    n: int
    k: int
    similarity: float
    size: int


class Overlap(Struct):
    n: int
    k: int
    similarity: float
    query_size: int
    source_size: int


class Node(Struct):
    word: str
    weight: float


class Edge(Struct):
    source: str
    target: str
    weight: float
    predicted: bool


class Graph(Struct, omit_defaults=True):
    nodes: list[Node]
    edges: list[Edge]
    hint: str | None = None


TrainingProtocol = Literal["replay", "holdout"]


class Fit(Struct):
    """The tuning result for one query type. `before` and `after` are nDCG@10 on held-out users."""

    examples: int
    adopted: bool
    before: float | None = None
    after: float | None = None
    protocol: TrainingProtocol | None = None


class Tuning(Struct):
    version: int
    seconds: float
    fits: dict[str, Fit]
