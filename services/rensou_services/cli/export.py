"""`rensou export`."""

import os
import stat
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

from rensou.client import Client
from rensou.errors import RensouError
from rensou.private_files import open_atomically
from rensou_services.cli.options import create_option
from rensou_services.cli.progress import create_progress
from rensou_services.terminal import print_to_stderr


def export_events(
    user: Annotated[str | None, create_option("user", "Export only this user's data.")] = None,
    output: Annotated[
        Path | None, create_option("output", "Replace this file atomically, with mode 0600.")
    ] = None,
) -> None:
    """Write the state as an event log that `replay` restores, by default to standard output."""
    event_count = 0
    with Client() as client, create_progress() as progress:
        task = progress.add_task("Exporting", total=None, visible=output is not None)
        client.settle()
        scope = "all users" if user is None else f"the user {user!r} only (--user or RENSOU_USER)"
        with open_atomically(output) if output else nullcontext(sys.stdout.buffer) as file:
            # A shell usually creates the target of a `>` redirection as world-readable.
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                with suppress(PermissionError):
                    os.fchmod(file.fileno(), 0o600)
            for chunk in client.export(user):
                file.write(chunk)
                event_count += chunk.count(b"\n")
                progress.update(task, description=f"Exported {event_count:,} events")
            if output and not event_count:
                raise RensouError(f"there are no events of {scope}; {output} was not written")
    print_to_stderr(f"Exported {event_count:,} events of {scope}")
