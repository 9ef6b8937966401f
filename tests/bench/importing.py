"""Measures the time and memory of `rensou import` on large simulated files.

    python -m tests.bench.importing [FORMAT ...]

Each file is imported into a new `rensou serve`. The time covers the whole command, until all of the
file is visible. The memory is the command's peak resident size. FORMAT is a key of `WRITERS`.
"""

import csv
import json
import multiprocessing
import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from time import monotonic

from tests.servers.serve import RENSOU, Serve

BOOKMARK_COUNT = 100_000
VISIT_COUNT = 500_000
"""Each visit is to a different page, which is the worst case."""


def generate_pages(count):
    """Yield the URL, title, tags and timestamp of `count` simulated pages."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghiklmnoprstu", k=7)) for _ in range(20_000)]
    for index in range(count):
        title = rng.choices(words, k=7)
        url = f"https://site{index % 5000}.example/{'-'.join(title[:4])}?id={index}"
        yield url, " ".join(title), rng.sample(words[:2000], 3), 1_500_000_000 + 60 * index


def write_netscape(path):
    with path.open("w") as file:
        file.write("<!DOCTYPE NETSCAPE-Bookmark-file-1>\n<DL><p>\n")
        for url, title, tags, timestamp in generate_pages(BOOKMARK_COUNT):
            file.write(f'<DT><A HREF="{url}" ADD_DATE="{timestamp}" TAGS="{",".join(tags)}">')
            file.write(f"{title}</A>\n<DD>A note on {title}\n")
        file.write("</DL><p>\n")


def write_csv(path):
    with path.open("w") as file:
        rows = (
            (url, title, ",".join(tags), timestamp)
            for url, title, tags, timestamp in generate_pages(BOOKMARK_COUNT)
        )
        csv.writer(file).writerows([("url", "title", "tags", "time"), *rows])


def write_chrome_bookmarks(path):
    children = [
        {
            "type": "url",
            "url": url,
            "name": title,
            "date_added": str(to_webkit_timestamp(timestamp)),
        }
        for url, title, _, timestamp in generate_pages(BOOKMARK_COUNT)
    ]
    path.write_text(json.dumps({"roots": {"other": {"children": children}}}, indent=3))


def write_atom(path):
    with path.open("w") as file:
        file.write('<feed xmlns="http://www.w3.org/2005/Atom">')
        for url, title, tags, _ in generate_pages(BOOKMARK_COUNT):
            file.write(f'<entry><title>{title}</title><link href="{url}"/>')
            file.write("".join(f'<category term="{tag}"/>' for tag in tags))
            file.write("<published>2017-07-14T02:40:00Z</published></entry>\n")
        file.write("</feed>")


def write_chrome_history(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE urls (id INTEGER PRIMARY KEY, url, title)")
        database.execute("CREATE TABLE visits (url, visit_time, transition)")
        for index, (url, title, _, timestamp) in enumerate(generate_pages(VISIT_COUNT)):
            database.execute("INSERT INTO urls VALUES (?, ?, ?)", (index, url, title))
            database.execute(
                "INSERT INTO visits VALUES (?, ?, 0x30000000)",
                (index, to_webkit_timestamp(timestamp)),
            )


def write_takeout(path):
    with path.open("w") as file:
        file.write('{"Browser History": [')
        for index, (url, title, _, timestamp) in enumerate(generate_pages(VISIT_COUNT)):
            visit = {"page_transition": "LINK", "title": title, "url": url, "client_id": "x" * 24}
            file.write(
                "," * bool(index) + json.dumps(visit | {"time_usec": timestamp * 10**6}, indent=4)
            )
        file.write("]}")


def to_webkit_timestamp(timestamp):
    return (timestamp + 11_644_473_600) * 10**6


def measure_import(format_name, write_file):
    with Serve() as server:
        path = server.temp_directory / "file"
        # The file is written in a subprocess, because a child inherits its parent's peak RSS.
        writer = multiprocessing.Process(target=write_file, args=[path])
        writer.start()
        writer.join()
        started_at = monotonic()
        command = [RENSOU, "import", path, "--user", "me", "--json"]
        with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE) as process:
            summary = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        seconds, stats = monotonic() - started_at, server.get_json("/v1/stats")
        assert (stats["bookmarks"], stats["views"]) == (summary["private"], summary["views"])
        megabytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
        print(
            f"{format_name}: {summary['private'] + summary['views']:,} pages in {seconds:.1f} s;"
            f" the command took {usage.ru_utime + usage.ru_stime:.1f} s of CPU and {megabytes} MB",
            flush=True,
        )


WRITERS = {
    "netscape": write_netscape,
    "table": write_csv,
    "chrome_bookmarks": write_chrome_bookmarks,
    "atom": write_atom,
    "chrome_history": write_chrome_history,
    "takeout": write_takeout,
}

if __name__ == "__main__":
    for format_name, write_file in WRITERS.items():
        if format_name in sys.argv[1:] or not sys.argv[1:]:
            measure_import(format_name, write_file)
