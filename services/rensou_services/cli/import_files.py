"""`rensou import`: bookmark exports, browser history, tables and OPML."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rensou.client import ApiError, Client
from rensou.errors import RensouError
from rensou.importers.summary import Summary
from rensou.times import parse_time
from rensou_services.cli.options import JsonOption, create_option
from rensou_services.cli.progress import create_progress
from rensou_services.terminal import (
    describe_forgotten_users,
    print_json,
    print_to_stderr,
    replace_control_characters,
)

if TYPE_CHECKING:
    from rensou.importers.plan import ImportPlan

_USERS_PER_REQUEST = 5000
_FEED_ERRORS_BY_STATUS = {
    403: "feed: only the operator may add one",
    404: "feed: the server runs no collector",
}


def import_files(
    files: Annotated[
        list[Path], typer.Argument(help="Files to import. The format is detected from the content.")
    ],
    user: Annotated[str, create_option("user", "The owner of rows that name no user.")] = "",
    public: Annotated[
        bool, create_option("public", "Publish bookmarks that have no privacy flag.")
    ] = False,
    encoding: Annotated[
        str, create_option("encoding", "The encoding, if not UTF-8, such as shift_jis.")
    ] = "",
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        create_option("date-order", "The field order of dates such as 01/02/2024."),
    ] = None,
    unforget: Annotated[
        bool, create_option("unforget", "Revoke the erasure of forgotten users.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Import bookmark exports, browser history, CSV or OPML. Importing is idempotent."""
    from rensou.importers.plan import ImportPlan

    plan = ImportPlan(user=user, public=public, encoding=encoding, date_order=date_order)
    with Client() as client:
        for path in files:
            _read_file(plan, path)
        erasure_times = _fetch_erasure_times(client, plan.users)
        should_unforget = unforget or _confirm_unforget(plan.list_erased_users(erasure_times))
        plan.apply_erasures(erasure_times, should_unforget)
        summary = plan.build_summary()
        rejections = _send_events(client, plan, summary) + _subscribe_to_feeds(client, summary)
    summary.skipped |= rejections
    if json:
        print_json(summary)
    else:
        print("\n".join(map(replace_control_characters, _format_summary(summary, public))))
    if summary.forgotten:
        raise RensouError(
            f"{_describe_skipped_users(summary.forgotten)}; --unforget imports them anyway"
        )
    if rejections:
        raise RensouError(
            f"the server rejected {rejections.total():,} items; the rest were imported"
        )


def _read_file(plan: ImportPlan, path: Path) -> None:
    with create_progress() as progress, tempfile.NamedTemporaryFile() as temporary_file:
        readable_path = path
        if not path.is_file():  # A pipe can be read only once.
            with path.open("rb") as pipe:
                shutil.copyfileobj(pipe, temporary_file)
            temporary_file.flush()
            readable_path = Path(temporary_file.name)
        task = progress.add_task(
            replace_control_characters(f"Reading {path.name}"), total=readable_path.stat().st_size
        )
        try:
            plan.add_file(readable_path, lambda position: progress.update(task, completed=position))
        except RensouError as error:
            raise RensouError(f"{path}: {error}") from None


def _fetch_erasure_times(client: Client, users: set[str]) -> dict[str, float]:
    return {
        user: parse_time(timestamp)
        for names in batched(users, _USERS_PER_REQUEST, strict=False)
        for user, timestamp in client.call("POST", "/v1/forgotten", {"users": names}).items()
    }


def _describe_skipped_users(users: list[str]) -> str:
    return f"{describe_forgotten_users(users)}, so older rows are skipped"


def _confirm_unforget(users: list[str]) -> bool:
    if not users or not sys.stdin.isatty():
        return False
    print_to_stderr(f"{_describe_skipped_users(users)}.")
    return typer.confirm("Revoke the erasure and import these rows?", err=True)


def _send_events(client: Client, plan: ImportPlan, summary: Summary) -> Counter[str]:
    """Send the events of `plan`, and return the count of rejected events by error message."""
    event_count = summary.public + summary.private + summary.views + summary.other
    if not event_count:
        return Counter()
    with create_progress() as progress:
        receipt = client.send(
            progress.track(plan.generate_events(), event_count, description="Sending")
        )
        progress.add_task("Waiting until the events are visible", total=None)
        client.settle()
    return Counter(rejection.error for rejection in receipt.rejected)


def _subscribe_to_feeds(client: Client, summary: Summary) -> Counter[str]:
    """Add `summary.feeds` to the server, and return the count of rejections by error message.

    Rejected feeds are removed from `summary.feeds`.
    """
    rejections: Counter[str] = Counter()
    for feed in list(summary.feeds):
        try:
            client.call("POST", "/v1/feeds", feed)
        except ApiError as error:
            if error.status not in (*_FEED_ERRORS_BY_STATUS, 413, 422):
                raise
            rejections[_FEED_ERRORS_BY_STATUS.get(error.status, str(error))] += 1
            summary.feeds.remove(feed)
    return rejections


def _format_summary(summary: Summary, public: bool) -> Iterator[str]:
    users = f" for {summary.users:,} users" if summary.users > 1 else ""
    yield f"Read {', '.join(dict.fromkeys(summary.formats))}{users}:"
    imported_counts = {
        "public bookmarks": summary.public,
        "private bookmarks": summary.private,
        "viewed pages": summary.views,
        "other events": summary.other,
        "feeds": len(summary.feeds),
    }
    counts = imported_counts | {"duplicates merged": summary.merged}
    counts |= {f"skipped: {reason}": count for reason, count in summary.skipped.items()}
    counts |= {f"warning: {reason}": count for reason, count in summary.warnings.items()}
    yield from (f"{count:9,} {label}" for label, count in counts.items() if count)
    if not any(imported_counts.values()):
        yield "Nothing was imported."
    elif summary.private and not summary.public and not public:
        yield "Private bookmarks affect only their owner's results; --public shares unmarked ones."
