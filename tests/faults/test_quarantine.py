"""A stored record that cannot be applied is quarantined and reported, and stops no service."""

import json
import logging
from contextlib import contextmanager

import msgspec
import pytest

from rensou.events.validated import compute_user_partition
from rensou.settings import Settings
from rensou.store import records
from rensou.store.connection import connect_redis
from rensou.store.keys import Keys, compute_digest
from rensou.store.layout import CLUSTER_STATS, USERMODEL, WORKERS, read_stored_partition_count
from rensou.store.partition import PartitionStore
from rensou.store.records import (
    Block,
    Bookmark,
    Dismissal,
    PageRecord,
    TextPart,
    TextRecord,
    TextSource,
    Visit,
)
from rensou.view import loading
from rensou.view.corpus import Corpus
from rensou.view.view import View
from tests.faults.following import FollowedStore, create_bookmark
from tests.reference.events import list_urls, make_bookmark_event
from tests.servers.serve import REPEATABLE, Serve

# Version 0.1.0 stored this URL for "https://u:p@" + "語." * 2000 + "example/".
OVERSIZED_URL = "https://" + "xn--i42a." * 2000 + "example/"
# No version of the URL parser accepts this URL.
INVALID_URL = "https://[secret/"


@pytest.fixture(params=[WORKERS])
def store(request, redis_url, prefix):
    with FollowedStore(redis_url, prefix, request.param) as store:
        yield store


def read_dead_letters(store):
    return store.backends.dead_letters.read_letters()


def read_quarantined_users(store):
    return sorted(json.loads(letter.event)["user"] for letter in read_dead_letters(store))


@pytest.mark.parametrize("is_loaded", [False, True], ids=["load", "change log"])
@pytest.mark.parametrize(
    "store", [WORKERS, (CLUSTER_STATS,)], ids=["recommender", "counters"], indirect=True
)
def test_invalid_records_are_skipped_and_reported(store, is_loaded, caplog):
    store.write_records(create_bookmark("aoi", "before"))
    if is_loaded:
        store.start_follower()
    store.write_records(
        create_bookmark("aoi", "first"),
        Bookmark("secret-saver", 1, 0, 1.0, INVALID_URL),
        Visit("secret-reader", 2, 1.0, INVALID_URL),
        Dismissal("secret-dismisser", 3, 1.0, INVALID_URL),
        Block(1.0, True, page=4, url=INVALID_URL),
        PageRecord(5, 1.0, INVALID_URL),
        (create_bookmark("aoi", "garbage"), b"\xc1secret"),
        (
            create_bookmark("secret-mistyped", "x"),
            msgspec.msgpack.encode([1, "secret-mistyped", "x"]),
        ),
        create_bookmark("aoi", "last"),
    )
    store.wait_until_applied() if is_loaded else store.start_follower()
    assert store.get_visible_names() == {"before", "first", "last"}
    users = [f"secret-{role}" for role in ("dismisser", "mistyped", "reader", "saver")]
    assert read_quarantined_users(store) == ["", "", "", *users]
    assert {letter.service for letter in read_dead_letters(store)} == {"recommender"}
    errors = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert sum("quarantined" in message for message in errors) == 7
    assert not any("secret" in message for message in errors)

    store.write_records(create_bookmark("aoi", "after"))
    store.wait_until_applied()
    assert "after" in store.get_visible_names()


def test_second_process_reports_same_dead_letter_id(store, redis_url, prefix):
    store.write_records(Bookmark("aoi", 1, 0, 1.0, INVALID_URL))
    store.start_follower()
    (letter,) = read_dead_letters(store)
    store.backends.dead_letters.remove_letters([letter])
    with FollowedStore(redis_url, prefix) as replica:
        replica.start_follower()
    assert [dead_letter.id for dead_letter in read_dead_letters(store)] == [letter.id]


def test_undecodable_update_hides_public_bookmark_until_valid_update(store):
    bookmark = create_bookmark("aoi", "page")
    store.write_records(bookmark)
    store.start_follower()
    assert store.get_visible_names() == {"page"}
    store.write_records((bookmark, records.encode(bookmark)[:-1]))
    store.wait_until_applied()
    assert (store.get_visible_names(), len(read_dead_letters(store))) == (set(), 1)
    store.write_records(create_bookmark("aoi", "page", time=2.0))
    store.wait_until_applied()
    assert store.get_visible_names() == {"page"}


def test_record_that_fails_in_watcher_is_quarantined(store):
    @contextmanager
    def reject_private_bookmarks(view, changes):
        if any(record.private for record in changes):
            raise ZeroDivisionError
        yield

    store.follower.watchers.append(reject_private_bookmarks)
    store.write_records(create_bookmark("aoi", "hidden"))
    store.start_follower()
    store.write_records(create_bookmark("aoi", "hidden", private=True), create_bookmark("b", "ok"))
    store.wait_until_applied()
    assert (store.get_visible_names(), read_quarantined_users(store)) == ({"ok"}, ["aoi"])


@pytest.mark.parametrize("is_loaded", [False, True], ids=["load", "change log"])
def test_text_that_cannot_be_indexed_is_quarantined(store, is_loaded, monkeypatch):
    def replace_documents(corpus, old, new):
        if "poison" in corpus.vocabulary.surface_forms:
            raise ZeroDivisionError
        return original_replace(corpus, old, new)

    original_replace = Corpus.replace_documents
    monkeypatch.setattr(Corpus, "replace_documents", replace_documents)
    if is_loaded:
        store.start_follower()
    passages = [
        TextRecord(word, page, TextSource.VIEW, TextPart.BODY, 1.0, word)
        for page, word in enumerate(["rye", "poison", "wheat"])
    ]
    store.write_records(*passages, service=USERMODEL)
    store.wait_until_applied() if is_loaded else store.start_follower()
    assert set(store.follower.view.texts.corpus.vocabulary.surface_forms) == {"\n", "rye", "wheat"}
    assert read_quarantined_users(store) == ["poison"]


def test_one_of_two_records_that_fail_only_together_is_quarantined(store, monkeypatch):
    def apply_records(view, service, changes):
        original_apply(view, service, changes)
        if {"left", "right"} <= view.users.keys():
            raise ZeroDivisionError

    original_apply = View.apply_records
    monkeypatch.setattr(View, "apply_records", apply_records)
    monkeypatch.setattr(loading, "_BATCH_BYTES", 1)
    names = {"left", "right", "a", "b", "c"}
    store.write_records(*(create_bookmark(name, name) for name in names))
    store.start_follower()
    (user,) = read_quarantined_users(store)
    assert user in ("left", "right") and store.get_visible_names() == names - {user}


def test_erasure_removes_only_that_users_dead_letter(store):
    store.write_records(*(Bookmark(user, 1, 0, 1.0, INVALID_URL) for user in ("aoi", "ren")))
    store.start_follower()
    store.erase_user("aoi")
    store.wait_until_applied()
    assert read_quarantined_users(store) == ["ren"]


def test_serve_starts_with_oversized_stored_url():
    with Serve(*REPEATABLE) as server:
        server.send_valid_events(make_bookmark_event("aoi", "https://a.example/kept", "tag"))
        redis, keys = connect_redis(server.redis_url), Keys("rensou")
        partition = compute_user_partition("ren", read_stored_partition_count(redis, keys))
        partition_store = PartitionStore(redis, keys, USERMODEL, partition)
        redis.sadd(partition_store.owners_key, compute_digest("ren"))
        for page, url in enumerate([OVERSIZED_URL, INVALID_URL]):
            visit = records.encode(Visit("ren", page, 1.0, url))
            redis.hset(
                partition_store.get_records_key(compute_digest("ren")),
                records.build_record_field("v", page),
                visit,
            )
        redis.close()
        server.stop()
        server.start()

        assert list_urls(server.get_items("/v1/recommendations", tag="tag")) == [
            "https://a.example/kept"
        ]
        letters = server.get_items("/v1/dead-letters")
        assert [json.loads(letter["event"])["user"] for letter in letters] == ["ren", "ren"]
        assert "secret" not in server.output.read_text()
        server.send_valid_events({"type": "forget", "user": "ren"})
        assert server.get_items("/v1/dead-letters") == []


def test_view_ignores_unknown_record_type():
    class Unknown(msgspec.Struct):
        user: str

    view = View(Settings())
    view.apply_records(CLUSTER_STATS, [Unknown("ren"), create_bookmark("aoi", "page")])
    assert view.users.names == ["aoi"]
