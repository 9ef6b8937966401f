"""The steps of docs/guide-personal.md and docs/guide-team.md, with simulated data."""

import json
import sqlite3
from contextlib import closing

import feedparser
import httpx

from tests.servers.miniflux import build_miniflux_entry, deliver_webhook
from tests.servers.process import wait_until
from tests.servers.serve import REPEATABLE, Serve
from tests.servers.sites import Linkding, Site, build_article_html, build_rss

SAVED_TITLES = {
    "Baking": ["Feeding a sourdough starter", "Shaping dough for a loaf", "Rye flour and crust"],
    "天文": ["望遠鏡で見る土星の環", "流星群を観測する夜", "初めての望遠鏡と星雲"],
}
NEW_TITLES = {
    "Baking": ["A sourdough loaf in a pot", "Wet dough and strong flour"],
    "天文": ["今年の流星群の観測条件", "小さな望遠鏡で土星を撮る"],
    "history": ["Mending a bicycle chain"],
    "fetched": ["Glazes for a kiln"],
    "other": [
        "Interest rates rise again",
        "A new tram line opens",
        "来週の選挙の争点",
        "Chess openings",
    ],
}


def parse_titles(result):
    assert result.returncode == 0, result.stderr
    return [item["title"] for item in json.loads(result.stdout)["items"]]


def write_bookmarks(path, site):
    def build_link(title, text):
        url = site.add_page(f"/saved/{len(site.pages)}", build_article_html(text, title))
        return f'<DT><A HREF="{url}" ADD_DATE="1740000000">{title}</A>\n'

    folders = {
        name: "".join(build_link(title, title) for title in SAVED_TITLES[name])
        for name in SAVED_TITLES
    }
    folders["Crafts"] = build_link(
        "Untitled", "The kiln melts the glazes. Glazes run in a hot kiln."
    )
    lists = (f"<DT><H3>{name}</H3>\n<DL><p>\n{links}</DL><p>\n" for name, links in folders.items())
    path.write_text(f"<!DOCTYPE NETSCAPE-Bookmark-file-1>\n<DL><p>\n{''.join(lists)}</DL><p>\n")


def write_history(path):
    with closing(sqlite3.connect(path)) as history:
        history.executescript("""
            CREATE TABLE urls (id INTEGER, url TEXT, title TEXT, hidden INTEGER);
            CREATE TABLE visits (id INTEGER, url INTEGER, visit_time INTEGER, transition INTEGER);
            INSERT INTO urls VALUES (1, 'https://cycling.example/', 'Oiling a bicycle chain', 0);
            INSERT INTO visits VALUES (1, 1, 13390000000000000, 805306368);
        """)


def test_personal_guide_recommends_from_bookmarks_history_and_feeds(tmp_path):
    options = "--fetch", "--fetch-delay", "0.01", "--allow-addresses", "127.0.0.1"
    with Site() as site, Serve(*REPEATABLE, *options) as server:
        write_bookmarks(tmp_path / "bookmarks.html", site)
        write_history(tmp_path / "History")
        new_titles = [title for topic in NEW_TITLES.values() for title in topic]
        entries = [
            (f"https://news.example/{index}", title) for index, title in enumerate(new_titles)
        ]
        first_feed_url, second_feed_url = (
            site.add_page("/1.xml", build_rss(*entries[::2])),
            site.add_page("/2.xml", build_rss(*entries[1::2])),
        )
        (tmp_path / "feeds.opml").write_text(
            f'<opml><body><outline xmlUrl="{first_feed_url}"/></body></opml>'
        )

        files = "bookmarks.html", "History", "feeds.opml"
        imported = server.run("import", *files, "--user", "me", cwd=tmp_path)
        assert imported.returncode == 0, imported.stderr
        assert server.run("feeds", "add", second_feed_url).returncode == 0
        wait_until(
            lambda: {feed["state"] for feed in server.get_items("/v1/feeds")} == {"ok"},
            "both feeds",
        )
        wait_until(lambda: b"kiln" in b"".join(server.client.export("me")), "a fetched text")
        server.client.settle()

        for tag, topic in (("Baking", "Baking"), ("天文", "天文"), ("Crafts", "fetched")):
            recommended_titles = parse_titles(server.run("recommend", "me", "--tag", tag, "--json"))
            assert set(recommended_titles) == set(NEW_TITLES[topic])
        home_titles = parse_titles(server.run("recommend", "me", "--json"))
        assert set(home_titles[:6]) == set(new_titles) - set(NEW_TITLES["other"])

        token = server.run("tokens", "add", "atom", "--user", "me").stdout.strip()
        atom = httpx.get(f"{server.url}/v1/recommendations.atom?token={token}", trust_env=False)
        assert [item.title for item in feedparser.parse(atom.content).entries] == home_titles


def test_team_guide_syncs_linkding_and_miniflux():
    def get_recommended_urls(user, tag):
        return {item.url for item in server.client.recommend(user, tag).items}

    pages = [f"https://team.example/{number}" for number in range(5)]
    with Linkding("token-a", "token-b") as linkding:
        for url in pages[:3]:
            linkding.add_bookmark(
                "token-a", url, ["k8s"], title="Draining cluster nodes", shared=True
            )
            linkding.add_bookmark("token-b", url, ["kubernetes"], shared=True)
        shared = linkding.add_bookmark("token-b", pages[3], ["kubernetes"], shared=True)
        linkding.add_bookmark("token-b", pages[4], ["kubernetes"], title="Cluster nodes")
        settings = {
            "RENSOU_LINKDING_URL": linkding.url,
            "RENSOU_LINKDING_TOKENS": "oriole=token-a,tern=token-b",
            "RENSOU_LINKDING_INTERVAL": "0.2",
            "RENSOU_MINIFLUX_SECRETS": "oriole=secret-a,tern=secret-b",
        }
        with Serve(*REPEATABLE, env=settings) as server:
            wait_until(lambda: server.client.stats()["bookmarks"] == 8, "the first sync")
            assert get_recommended_urls("oriole", "k8s") == {pages[3]}

            related = build_miniflux_entry(
                "https://news.example/1", "Upgrading cluster nodes", category="Work"
            )
            unrelated = build_miniflux_entry("https://news.example/2", "A recipe for plum jam")
            deliver_webhook(
                server, "secret-b", "new_entries", "pages=true", entries=[related, unrelated]
            )
            server.client.settle()
            assert get_recommended_urls("oriole", "k8s") == {pages[3], related["url"]}

            deliver_webhook(server, "secret-a", "save_entry", entry=related)
            (saved,) = server.get_items("/v1/bookmarks", user="oriole", tag="work")
            assert (saved["url"], saved["private"]) == (related["url"], True)
            del linkding.accounts["token-b"][shared["id"]]
            wait_until(lambda: not get_recommended_urls("oriole", "k8s"), "the removal")

            (forget_log := server.temp_directory / "forget.jsonl").write_text(
                '{"type": "forget", "user": "tern"}'
            )
            assert server.run("replay", forget_log).returncode == 0
            assert [item["user"] for item in server.get_items("/v1/users")] == ["oriole"]
