import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rensou.errors import InvalidError

# Each database has two visits to one page, a redirect hop, a frame or failed load, and localhost.
DATABASE_SCRIPTS = {
    "chrome": """
        CREATE TABLE urls (id INTEGER PRIMARY KEY, url, title);
        CREATE TABLE visits (id INTEGER PRIMARY KEY, url, visit_time, transition);
        INSERT INTO urls VALUES (1, 'https://example.org/tea', 'Tea'),
            (2, 'https://example.net/hop', ''), (3, 'http://127.0.0.1:8000/', 'Mine');
        INSERT INTO visits VALUES (1, 2, 13244473599000000, 0x10000001),
            (2, 1, 13244473600000000, -1610612735), (3, 1, 13144473600000000, 0x30000000),
            (4, 2, 13144473600000000, 0x30000003), (5, 3, 13144473600000000, 0x30000001);""",
    "firefox": """
        CREATE TABLE moz_places (id INTEGER PRIMARY KEY, url, title, hidden);
        CREATE TABLE moz_historyvisits
            (id INTEGER PRIMARY KEY, from_visit, place_id, visit_date, visit_type);
        INSERT INTO moz_places VALUES (1, 'https://example.org/tea', 'Tea', 0),
            (2, 'https://example.net/hop', NULL, 0), (3, 'http://[::1]/', 'Mine', 0);
        INSERT INTO moz_historyvisits VALUES (1, 0, 2, 1599999999000000, 1),
            (2, 1, 1, 1600000000000000, 5), (3, 0, 1, 1500000000000000, 2),
            (4, 0, 2, 1500000000000000, 8), (5, 0, 3, 1500000000000000, 1);""",
    "safari": """
        CREATE TABLE history_items (id INTEGER PRIMARY KEY, url);
        CREATE TABLE history_visits (id INTEGER PRIMARY KEY, history_item, visit_time, title,
            load_successful, redirect_destination);
        INSERT INTO history_items VALUES (1, 'https://example.org/tea'),
            (2, 'https://example.net/hop'), (3, 'http://app.localhost/');
        INSERT INTO history_visits VALUES (1, 2, 621692799.0, '', 1, 2),
            (2, 1, 621692800.0, NULL, 1, NULL), (3, 1, 521692800.0, 'Tea', 1, NULL),
            (4, 2, 521692800.0, '', 0, NULL), (5, 3, 521692800.0, 'Mine', 1, NULL);""",
}
TEA_VIEW = {
    "type": "view",
    "user": "me",
    "url": "https://example.org/tea",
    "title": "Tea",
    "time": 1.6e9,
}


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
@pytest.mark.parametrize("browser", DATABASE_SCRIPTS)
def test_locked_history_is_imported_and_left_unchanged(import_files, tmp_path, browser, journal):
    path = tmp_path / "history"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {journal};")
        database.executescript(DATABASE_SCRIPTS[browser])
        original_files = {file: file.read_bytes() for file in tmp_path.iterdir()}
        events, summary = import_files(path, public=True)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == original_files
    assert events == [TEA_VIEW]
    assert (summary.views, summary.merged, sum(summary.skipped.values())) == (1, 1, 3)
    assert summary.skipped["redirect hop"] == summary.skipped["visit to localhost"] == 1


def serialize_database(script):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(script)
        return database.serialize()


def test_truncated_database_is_rejected(import_files):
    with pytest.raises(InvalidError, match="truncated"):
        import_files(serialize_database(DATABASE_SCRIPTS["chrome"])[:6000])


def test_unrelated_database_is_rejected(import_files):
    with pytest.raises(InvalidError, match="not the history"):
        import_files(serialize_database("CREATE TABLE urls (url); CREATE VIEW visits AS SELECT 1"))


def test_takeout_history_gives_views(import_files):
    events, summary = import_files(Path(__file__).parent / "samples/takeout.json")
    assert events == [TEA_VIEW]
    assert summary.skipped == {"frame or download": 1, "visit to localhost": 1}


def test_takeout_activity_unwraps_google_redirects(import_files):
    visit = {
        "title": "Visited Tea",
        "titleUrl": "https://www.google.com/url?q=https://example.org/tea&usg=x",
        "time": "2020-09-13T12:26:40Z",
    }
    assert import_files(json.dumps([visit]))[0] == [TEA_VIEW]


def test_safari_export_skips_redirect_hops(import_files):
    tea = {"url": TEA_VIEW["url"], "title": "Tea", "time_usec": 1_600_000_000_000_000}
    hop = tea | {"url": "https://example.net/hop", "destination_url": TEA_VIEW["url"]}
    assert import_files(json.dumps({"metadata": {"schema_version": 1}, "history": [hop, tea]}))[
        0
    ] == [TEA_VIEW]


def test_table_of_visits_gives_views_not_bookmarks(import_files):
    assert import_files(f"URL,Title,Visit Time\n{TEA_VIEW['url']},Tea,1600000000\n", public=True)[
        0
    ] == [TEA_VIEW]
