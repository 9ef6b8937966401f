"""`rensou feeds`."""

import time
from typing import Annotated, Any

import typer

from rensou.client import Client
from rensou.errors import RensouError
from rensou.urls import parse_url
from rensou_services.cli.options import JsonOption, create_option
from rensou_services.terminal import print_json, print_row, print_to_stderr

app = typer.Typer(help="Add, list and remove RSS and Atom feeds.", no_args_is_help=True)

_FIRST_POLL_TIMEOUT_SECONDS = 20
_STATUS_CHECK_INTERVAL_SECONDS = 0.2


@app.command("add")
def add_feeds(
    urls: Annotated[list[str], typer.Argument(help="URLs of the feeds, not of their websites.")],
    title: Annotated[str | None, create_option("title", "Override the feed's title.")] = None,
) -> None:
    """Add feeds as a source of candidates for every user, and print the first poll's result."""
    with Client() as client:
        added_feeds = [
            client.call("POST", "/v1/feeds", {"url": url, "title": title}) for url in urls
        ]
        failure_counts = {feed["id"]: feed["failures"] for feed in added_feeds}
        deadline = time.monotonic() + _FIRST_POLL_TIMEOUT_SECONDS
        while True:
            feeds = [feed for feed in client.every("/v1/feeds") if feed["id"] in failure_counts]
            all_polled = all(
                feed["state"] == "ok" or feed["failures"] > failure_counts[feed["id"]]
                for feed in feeds
            )
            if all_polled or time.monotonic() > deadline:
                break
            time.sleep(_STATUS_CHECK_INTERVAL_SECONDS)
        _print_feeds(feeds)
        if any(feed["entries"] for feed in feeds):
            client.settle()
    if failing_count := sum(feed["state"] == "failing" for feed in feeds):
        raise RensouError(
            f"{failing_count} of the feeds could not be read; polling will be retried"
        )


@app.command("list")
def list_feeds(json: JsonOption = False) -> None:
    """List the feeds, with the outcome of their last poll."""
    with Client() as client:
        feeds = list(client.every("/v1/feeds"))
    if json:
        print_json(feeds)
    elif not feeds:
        print_to_stderr("No feeds have been added.")
    else:
        _print_feeds(feeds)


@app.command("remove")
def remove_feed(feed: Annotated[str, typer.Argument(help="The feed's id or URL.")]) -> None:
    """Stop polling a feed. Its pages are kept, and their scores decay with age."""
    page_key = parse_url(feed).page if "://" in feed else None
    with Client() as client:
        for subscription in client.every("/v1/feeds"):
            if feed == subscription["id"] or page_key == parse_url(subscription["url"]).page:
                client.call("DELETE", f"/v1/feeds/{subscription['id']}")
                return
    raise RensouError("there is no such feed; `rensou feeds list` shows them")


def _print_feeds(feeds: list[dict[str, Any]]) -> None:
    for feed in feeds:
        outcome = feed["error"] or f"{feed['entries']:,} entries"
        print_row([feed["id"], feed["state"], feed["url"], feed["title"], outcome])
