"""Builds a view directly from events, by the workers' group folds, with no server."""

from collections import defaultdict
from collections.abc import Iterable

from rensou.events.validated import Event
from rensou.settings import Settings
from rensou.store import records
from rensou.store.layout import CLUSTER_STATS, USERMODEL
from rensou.view.view import View
from rensou.worker.fold import Fold, RecordsByField
from rensou_services.cluster_stats.fold import BookmarkFold
from rensou_services.usermodel.fold import TextFold

FOLDS: dict[str, Fold] = {CLUSTER_STATS: BookmarkFold(), USERMODEL: TextFold()}

Records = dict[str, list[records.Record]]


def fold_events(events: Iterable[Event]) -> Records:
    """Return what each worker service would store. The caller must resolve `forget` events."""
    records_by_service: dict[str, dict[str, RecordsByField]] = {
        service: defaultdict(dict) for service in FOLDS
    }
    for event in events:
        for service, fold in FOLDS.items():
            if fields := fold.get_fields(event):
                fold.apply_event(event, fields, records_by_service[service][event.user])
    return {
        service: [record for group in owners.values() for record in group.values()]
        for service, owners in records_by_service.items()
    }


def build_view(stored: Records, settings: Settings) -> View:
    view = View(settings)
    for service, group in stored.items():
        view.apply_records(service, group)
    view.texts.update_documents()
    return view
