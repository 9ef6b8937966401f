"""`serve --demo`: loads a small simulated community and prints sample recommendations."""

import shlex
import sys
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from rensou.client import Client
from rensou.errors import RensouError
from rensou.times import parse_time
from rensou_services.terminal import print_recommendations

# Timestamps are fixed and in the past, so reloading is idempotent and later events take priority.
_START_TIME = parse_time("2025-05-01T00:00:00Z")
_STEP_SECONDS = 4 * 3600


def load_demo(url: str, api_key: str) -> None:
    with Client(url, api_key) as client:
        if rejected := client.send(generate_demo_events()).rejected:
            raise RensouError(f"the demo data was rejected: {rejected[0].error}")
        client.settle()
        response = client.recommend("mika", "js", limit=3)
    print("\nLoaded a simulated community: no user or page in it is real.")
    print("For mika's tag js:\n")
    print_recommendations(response.items)
    if response.hint:
        print(response.hint)
    print("\nOpen the dashboard, or run more queries in another terminal:\n")
    for arguments in ("mika", "mika --tag 分散システム", "mika --tag bread --method composed"):
        print(f"    {_get_program_command()} recommend {arguments}")
    print("\nPress Ctrl-C to stop the server.", flush=True)


def generate_demo_events() -> Iterator[dict[str, Any]]:
    community = tomllib.loads(files(__package__).joinpath("demo.toml").read_text("utf-8"))

    def build_event(event_type: str, page: str, step: int, **fields: Any) -> dict[str, Any]:
        content = dict(zip(("url", "title", "text"), community["pages"][page], strict=True))
        return {"type": event_type, "time": _START_TIME + step * _STEP_SECONDS, **content, **fields}

    last_step = 0
    for user, library in community["users"].items():
        bookmarks = _interleave_bookmarks(library["tags"], private=False)
        bookmarks += _interleave_bookmarks(library.get("private", {}), private=True)
        for step, (page, fields) in enumerate(bookmarks):
            yield build_event("bookmark", page, step, user=user, **fields)
        for step, page in enumerate(library.get("views", []), len(bookmarks)):
            yield build_event("view", page, step, user=user)
        last_step = max(last_step, step)
    for step, page in enumerate(community["news"], last_step):
        yield build_event("page", page, step)


def _interleave_bookmarks(
    clusters: dict[str, list[str]], private: bool
) -> list[tuple[str, dict[str, Any]]]:
    """Return each page of `clusters` once, with its bookmark fields.

    Pages are ordered round-robin by tag, to simulate a user who alternates between interests.
    """
    assignments = sorted(
        (index, page, tag) for tag in clusters for index, page in enumerate(clusters[tag])
    )
    tags: dict[str, list[str]] = {}
    for _, page, tag in assignments:
        tags.setdefault(page, []).append(tag)
    return [(page, {"tags": names, "private": private}) for page, names in tags.items()]


def _get_program_command() -> str:
    """Return an absolute `rensou` command, since `uv run` extends only this process's PATH."""
    script = Path(sys.argv[0]).absolute()
    module_command = [sys.executable, "-m", "rensou_services.cli"]
    return shlex.join([str(script)] if script.name == "rensou" else module_command)
