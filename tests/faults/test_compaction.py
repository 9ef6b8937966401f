"""The view's memory is proportional to the live data: a rebuild frees unreferenced entries."""

import gc
import threading
import weakref

import pytest

from rensou.settings import Settings
from rensou.store.layout import USERMODEL
from rensou.store.records import Bookmark, TextPart, TextRecord, TextSource, Visit
from rensou.view import garbage
from rensou.view.loading import Loader
from rensou.view.view import View
from tests.faults.following import FollowedStore, create_bookmark
from tests.servers.process import wait_until

WORDS_PER_VIEW = 2000


@pytest.fixture
def store(redis_url, prefix):
    with FollowedStore(redis_url, prefix) as store:
        store.write_records(create_bookmark("aoi", "kept", tags=("tag",)))
        store.start_follower()
        yield store


@pytest.fixture
def low_threshold(monkeypatch):
    monkeypatch.setattr(garbage, "MIN_GARBAGE_BYTES", 10_000)


def write_views(store, view_count, page_count):
    for number in range(view_count):
        page, words = number % page_count, (f"w{number}x{n}" for n in range(WORDS_PER_VIEW))
        store.write_records(
            Visit("reader", page, float(number), f"https://b.example/{page}"),
            TextRecord(
                "reader", page, TextSource.VIEW, TextPart.BODY, float(number), " ".join(words)
            ),
            service=USERMODEL,
        )
    store.wait_until_applied()


def count_surface_forms(store):
    return len(store.follower.view.texts.corpus.vocabulary.surface_forms)


def test_vocabulary_shrinks_to_live_texts(store):
    first_view = weakref.ref(store.follower.view)
    write_views(store, 400, 50)
    wait_until(lambda: count_surface_forms(store) < 2 * 50 * WORDS_PER_VIEW, "a smaller vocabulary")
    assert store.follower.view.count_totals()["views"] == 50
    store.erase_user("reader")
    wait_until(lambda: count_surface_forms(store) == 1, "an empty vocabulary")
    wait_until(lambda: first_view() is None, "the first view to be freed")
    assert store.get_visible_names() == {"kept"}


def test_replaced_tags_are_freed(store, low_threshold):
    for number in range(300):
        store.write_records(create_bookmark("aoi", "kept", tags=(f"tag{number}",)))
    store.wait_until_applied()
    wait_until(lambda: len(store.follower.view.clusters.tags) < 50, "the tags to be freed")
    assert store.follower.view.clusters.tags.find_id("tag299") >= 0


def test_removed_bookmarks_free_their_pages_hosts_and_users(store, low_threshold):
    store.write_records(
        *(Bookmark(f"u{n}", n, 0, 1.0, f"https://h{n}.example/") for n in range(99))
    )
    store.write_records(*(Bookmark(f"u{n}", n, 0, 2.0) for n in range(99)))
    store.wait_until_applied()
    wait_until(lambda: len(store.follower.view.pages) == 1, "the pages to be freed")
    view = store.follower.view
    assert (view.users.names, view.catalog.hosts.names) == (["aoi"], ["a.example"])


def test_changes_during_rebuild_apply_to_old_and_new_view(store, low_threshold, monkeypatch):
    def load_view_and_block(loader):
        view = load_view(loader)
        is_loaded.set()
        may_continue.wait(60)
        return view

    is_loaded, may_continue, load_view = threading.Event(), threading.Event(), Loader.load_view
    monkeypatch.setattr(Loader, "load_view", load_view_and_block)
    old_view = store.follower.view
    write_views(store, 2, 1)
    assert is_loaded.wait(60)
    store.write_records(create_bookmark("aoi", "kept", private=True), create_bookmark("ren", "new"))
    store.erase_user("reader")
    store.wait_until_applied()
    assert store.follower.view is old_view and store.get_visible_names() == {"new"}

    monkeypatch.setattr(Loader, "load_view", load_view)
    may_continue.set()
    wait_until(lambda: store.follower.view is not old_view, "the new view")
    assert store.get_visible_names() == {"new"} and store.follower.view.count_totals()["views"] == 0
    wait_until(
        lambda: count_surface_forms(store) == 1, "the words erased during the rebuild to be freed"
    )


def test_growth_and_repeated_texts_trigger_no_rebuild(low_threshold):
    view = View(Settings())
    meter = garbage.GarbageMeter(view)
    for page in [*range(20), *range(20)]:
        words = " ".join(f"w{page}x{n}" for n in range(200))
        passage = TextRecord("aoi", page, TextSource.VIEW, TextPart.BODY, 1.0, words)
        view.apply_records(
            USERMODEL, [passage, Visit("aoi", page, 1.0, f"https://b.example/{page}")]
        )
        view.texts.update_documents()
        assert not meter.is_rebuild_due()


def test_view_is_freed_without_cycle_collector():
    view = View(Settings())
    view.apply_records(USERMODEL, [create_bookmark("aoi", "page", title="Title")])
    references = [weakref.ref(component) for component in (view, view.texts.corpus, view.saves)]
    gc.disable()
    try:
        del view
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
