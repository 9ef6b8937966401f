"""The methods in process, with no HTTP and no reasons, as the peers are timed."""

from rensou.ranking.methods import build_methods
from rensou.ranking.model import get_default_models
from rensou.ranking.query import Query
from rensou.ranking.warm_up import load_kernels
from rensou.settings import Settings
from rensou_services.trainer.evaluation.offline import build_view, fold_events
from rensou_services.trainer.evaluation.run import read_events
from tests.bench.speed.timing import measure_each_call


def run(workload):
    settings, methods = Settings(), build_methods(get_default_models())
    load_kernels()
    view = build_view(
        fold_events(read_events(workload.path, settings.get_current_time())), settings
    )
    cases = [("clusters", "tag"), ("composed", "tag"), ("blend", "tag"), ("blend", "home")]
    for name, kind in cases:

        def rank_pages(query, name=name):
            methods[name].rank_pages(Query.for_user(view, query["user"], query.get("tag")), 10)

        if queries := (workload.tag_queries if kind == "tag" else workload.home_queries)[:500]:
            yield f"{name} {kind}: in process", measure_each_call(rank_pages, queries)
