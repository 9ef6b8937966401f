"""Two ways to hold out a fifth of a log, and the queries that predict it."""

import random
from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from rensou.events.validated import Event
from rensou.kernels.arrays import Ids, as_ids
from rensou.ranking.query import Query
from rensou.store.records import Bookmark, PageRecord, Record, TextRecord, Visit
from rensou.view.view import View
from rensou_services.trainer.evaluation.offline import Records

SplitName = Literal["stream", "user", "time"]

Subject = tuple[str, int]


class Split(NamedTuple):
    kept: Records
    held_out: dict[Subject, tuple[str, ...]]
    """Users' pages, with their tags."""


class TestQuery(NamedTuple):
    user: str
    tag: str | None
    relevant_pages: Ids


def split_records(name: SplitName, stored: Records, events: list[Event], now: float) -> Split:
    """Hold out each user's latest fifth, or the latest fifth of everything."""
    event_indexes = {(event.user, event.page): index for index, event in enumerate(events)}
    first_events: dict[Subject, tuple[float, int]] = {}
    tags: dict[Subject, tuple[str, ...]] = {}
    for record in (record for group in stored.values() for record in group):
        if isinstance(record, Bookmark | Visit) and record.url:
            subject = record.user, record.page
            order = record.time, event_indexes[subject]
            first_events[subject] = min(first_events.get(subject, order), order)
            if isinstance(record, Bookmark):
                tags[subject] = record.tags
    groups: dict[str, list[Subject]] = defaultdict(list)
    for subject in sorted(first_events, key=first_events.__getitem__):
        groups[subject[0] if name == "user" else ""].append(subject)
    late = [s for group in groups.values() for s in group[len(group) - round(len(group) / 5) :]]
    held_out = {subject: tags.get(subject, ()) for subject in late}
    cut = first_events[late[0]][0] if name == "time" and late else now

    def is_kept(record: Record) -> bool:
        if isinstance(record, PageRecord) or (isinstance(record, TextRecord) and not record.user):
            # A `page` event with no time is taken to be older than any cut.
            return record.time <= cut or record.time == now
        return (
            not isinstance(record, Bookmark | Visit | TextRecord)
            or (record.user, record.page) not in held_out
        )

    return Split({name: [*filter(is_kept, group)] for name, group in stored.items()}, held_out)


def sample_queries(view: View, split: Split, count: int) -> dict[str, list[TestQuery]]:
    """Return a sample of each kind. Only pages that could be recommended count as relevant."""
    relevant_pages: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for (user, page_hash), tags in split.held_out.items():
        page = view.pages.find_id(page_hash)
        if page >= 0 and view.catalog.is_public[page]:
            for tag in (None, *tags):
                relevant_pages[user, tag].append(page)
    queries: dict[str, list[TestQuery]] = {"feed": [], "tag": []}
    for user, tag in random.Random(0).sample(list(relevant_pages), len(relevant_pages)):
        kind = queries["tag" if tag else "feed"]
        if len(kind) < count and len(Query.for_user(view, user, tag).seeds.pages):
            kind.append(TestQuery(user, tag, as_ids(relevant_pages[user, tag])))
    return queries


def sample_paper_queries(view: View, count: int) -> list[TestQuery]:
    """The first paper's §2.3: random users' most used tag, whose own pages are relevant."""
    queries, clusters = list[TestQuery](), view.clusters
    for name in random.Random(0).sample(sorted(view.users), len(view.users)):
        group = clusters.by_user[view.users[name]]
        if len(group) and len(queries) < count:
            tag = clusters.get_user_and_tag(group[clusters.all_pages.lengths[group].argmax()])[1]
            query = Query.for_user(view, name, tag)
            if len(
                relevant_pages := np.intersect1d(
                    query.cluster.tagged, list_pages_saved_by_others(query)
                )
            ):
                queries.append(TestQuery(name, tag, relevant_pages))
    return queries


def list_pages_saved_by_others(query: Query) -> Ids:
    saves, pages = query.view.saves, query.saved.pages
    return pages[saves.users.lengths[pages] > np.isin(pages, saves.shared_pages[query.user])]
