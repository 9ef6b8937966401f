"""`blend`: the pipeline of every signal, with the model of the query's kind."""

from typing import NamedTuple

from rensou.ranking import pipeline
from rensou.ranking.model import Models
from rensou.ranking.query import Query
from rensou.ranking.results import Ranking
from rensou.ranking.signals.base import Candidates


class BlendMethod(NamedTuple):
    models: Models

    def rank_pages(self, query: Query, count: int) -> Ranking:
        return pipeline.rank_pages(query, self.models[query.kind], count)

    def score_pages(self, query: Query, candidates: Candidates) -> Ranking:
        return pipeline.score_pages(query, self.models[query.kind], candidates)

    def explain_empty_result(self, query: Query) -> str:
        if not query.view.catalog.is_public.any():
            return "There are no public pages yet: send public bookmarks or pages, or add a feed."
        if query.is_home:
            return "This user has already saved, viewed or dismissed every public page."
        if len(query.seeds.pages):
            return "No related page is new to you: nobody shares these pages, tags or words yet."
        if query.tag:
            return "Nobody else has publicly given this tag to a page that is new to you."
        return "This page is not known."
