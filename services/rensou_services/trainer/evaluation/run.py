"""Evaluates every method on a log file."""

from itertools import chain, islice
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from rensou.errors import RensouError
from rensou.events.log_files import read_log
from rensou.events.parsing import parse_events
from rensou.events.validated import Event
from rensou.events.validation import Arrival
from rensou.ranking.methods import MethodName, build_methods
from rensou.ranking.model import get_default_models
from rensou.settings import Settings
from rensou.store.tombstones import Tombstone
from rensou.worker.erasure import build_tombstone, is_erased, is_repeated
from rensou_services.trainer.evaluation.offline import Records, build_view, fold_events
from rensou_services.trainer.evaluation.results import Result, evaluate_methods
from rensou_services.trainer.evaluation.splits import (
    SplitName,
    sample_paper_queries,
    sample_queries,
    split_records,
)
from rensou_services.trainer.evaluation.stream import evaluate_stream
from rensou_services.trainer.history import History, collect_history
from rensou_services.trainer.training import train_models

_PAPER_METHODS: tuple[MethodName, ...] = ("clusters", "composed", "popular")


def evaluate_log(
    log: Path, settings: Settings, splits: list[SplitName], paper: bool, count: int
) -> list[Result]:
    now, results, console = settings.get_current_time(), [], Console(stderr=True)
    with Progress(console=console, transient=True) as progress:

        def report_step(step: str) -> None:
            progress.update(task, description=step)
            if not console.is_terminal:
                console.print(step)

        task = progress.add_task("", total=None)
        report_step("Reading the log")
        events = _drop_forgotten_events(read_events(log, now))
        stored = fold_events(progress.track(events, description="Events"))
        for name in splits:
            if name == "stream":
                report_step("Replaying the log as a stream")
                results += evaluate_stream(_collect_shared_history(stored), settings, count)
                continue
            report_step(f"Split by {name}: tuning")
            split, models = split_records(name, stored, events, now), get_default_models()
            if settings.auto_tune:
                trained = train_models(_collect_shared_history(split.kept), settings, models)
                models = {kind: result.model for kind, result in trained.items()}
            view = build_view(split.kept, settings)
            for kind, queries in sample_queries(view, split, count).items():
                report_step(f"Split by {name}: {len(queries):,} {kind} queries")
                tracked = progress.track(queries, description=f"{kind} queries")
                results += evaluate_methods(view, name, kind, tracked, build_methods(models))
        if paper:
            report_step("The first paper's experiment")
            view, methods = build_view(stored, settings), build_methods(get_default_models())
            methods = {name: methods[name] for name in _PAPER_METHODS}
            results += evaluate_methods(
                view, "paper", "tag", sample_paper_queries(view, count), methods
            )
    if not results:
        raise RensouError(
            f"{log}: no test queries; it needs users with three or more pages, "
            "the latest of which are public pages that others know"
        )
    return results


def _collect_shared_history(records: Records) -> History:
    return collect_history(lambda: chain.from_iterable(records.values()))


def read_events(log: Path, now: float) -> list[Event]:
    lines, events = read_log(log), []
    while group := list(islice(lines, 5000)):
        arrival = Arrival.from_timestamp(now, replayed=True, is_operator=True)
        parsed, rejections = parse_events([line for _, line in group], arrival)
        if rejections:
            raise RensouError(f"{log}:{group[rejections[0].position][0]}: {rejections[0].error}")
        events += parsed
    return events


def _drop_forgotten_events(events: list[Event]) -> list[Event]:
    tombstones: dict[str, Tombstone] = {}
    erased_before: dict[str, int] = {}
    kept: list[Event] = []
    for event in events:
        tombstone = tombstones.get(event.user)
        if event.type == "unforget":
            tombstones.pop(event.user, None)
        elif event.type == "forget":
            if not is_repeated(event, tombstone):
                tombstones[event.user] = build_tombstone(event, tombstone, [])
                erased_before[event.user] = len(kept)
        elif not is_erased(event, tombstone):
            kept.append(event)
    return [event for index, event in enumerate(kept) if index >= erased_before.get(event.user, 0)]
