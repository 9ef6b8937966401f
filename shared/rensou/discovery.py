"""Discovery of the most recently started `serve` of the current user that is still running."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from rensou.private_files import open_atomically


def _get_registry_directory() -> Path:
    """Return the directory that has one file per server, named by its process id."""
    return platformdirs.user_state_path("rensou") / "servers"


def write_private_file(path: Path, text: str) -> None:
    """Atomically replace `path` with a file that contains `text` and has mode 0600."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomically(path) as file:
        file.write(text.encode())


@contextmanager
def advertise_server(url: str, key: str) -> Iterator[None]:
    """Register this process's `url` and `key` for the duration of the context."""
    live_paths = {path for _, path, _ in _list_running_servers()}
    for path in set(_get_registry_directory().glob("*.json")) - live_paths:
        path.unlink(missing_ok=True)
    registration_path = _get_registry_directory() / f"{os.getpid()}.json"
    write_private_file(registration_path, json.dumps({"url": url, "key": key}))
    try:
        yield
    finally:
        registration_path.unlink(missing_ok=True)


def find_local_server() -> tuple[str, str] | None:
    """Return the URL and the API key of the newest running server, or `None`."""
    for _, _, server in sorted(_list_running_servers(), reverse=True):
        return server["url"], server["key"]
    return None


def _list_running_servers() -> Iterator[tuple[int, Path, dict[str, str]]]:
    """Yield the modification time, path and content of each live process's registration.

    After a crash, another program may listen on the registered port, and must not receive the key.
    """
    for path in _get_registry_directory().glob("*.json"):
        with suppress(OSError):
            os.kill(int(path.stem), 0)
            yield path.stat().st_mtime_ns, path, json.loads(path.read_text())
