"""The values of the parameter `method`. To add one, write its file and list it here."""

from typing import Literal

from rensou.ranking.methods.base import Method
from rensou.ranking.methods.baselines import NewestMethod, PopularMethod, TrendingMethod
from rensou.ranking.methods.blend import BlendMethod
from rensou.ranking.methods.clusters import ClusterMethod, score_with_neighbors
from rensou.ranking.methods.composed import score_with_composites
from rensou.ranking.methods.graphs import GraphMethod
from rensou.ranking.model import Models

MethodName = Literal[
    "blend",
    "clusters",
    "composed",
    "words",
    "associations",
    "diffusion",
    "trending",
    "newest",
    "popular",
]


def build_methods(models: Models) -> dict[MethodName, Method]:
    return {
        "blend": BlendMethod(models),
        "clusters": ClusterMethod(score_with_neighbors),
        "composed": ClusterMethod(score_with_composites),
        "words": GraphMethod("words"),
        "associations": GraphMethod("associations"),
        "diffusion": GraphMethod("diffusion"),
        "trending": TrendingMethod(),
        "newest": NewestMethod(),
        "popular": PopularMethod(),
    }
