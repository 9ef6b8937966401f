"""`rensou replay`."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from rensou.client import Client
from rensou.errors import InvalidError, RensouError
from rensou.events.log_files import NumberedLine, has_export_mark, read_log
from rensou.names import MAX_NAME_LENGTH
from rensou.responses import Receipt
from rensou.times import parse_time
from rensou_services.cli.options import create_option
from rensou_services.cli.progress import create_progress
from rensou_services.terminal import describe_forgotten_users, print_to_stderr

EventLogArgument = Annotated[
    Path, typer.Argument(help="JSON Lines or a JSON array, plain or gzip; `-` is standard input.")
]

_BATCH_SIZE = 5000
_MAX_PRINTED_ERRORS = 20


class _EventHeader(msgspec.Struct, gc=False):
    """The fields of an event that the command itself reads."""

    type: str = ""
    user: str | int = ""
    time: float | str | None = None


_decode_header = msgspec.json.Decoder(_EventHeader).decode


def replay_log(
    log: EventLogArgument,
    speed: Annotated[
        float,
        create_option(
            "speed", "Replay at this multiple of the original rate; 0 is unthrottled.", min=0
        ),
    ] = 0,
    unforget: Annotated[
        bool, create_option("unforget", "Revoke the erasure of forgotten users.")
    ] = False,
) -> None:
    """Send an event log, and wait until all of its events are visible and settled."""
    _reject_truncated_export(log)
    lines = read_log(log)
    batches = (
        _batch_by_due_time(lines, speed) if speed else batched(lines, _BATCH_SIZE, strict=False)
    )
    with Client() as client, create_progress() as progress:
        sender, task = _BatchSender(client, log, unforget), progress.add_task("Sending", total=None)
        for batch in batches:
            sender.send_batch(batch)
            progress.update(task, description=f"Sent {sender.accepted_count:,} events")
        progress.update(task, description="Waiting until the events are visible")
        client.settle()
    if not sender.accepted_count + sender.rejected_count:
        raise RensouError(f"{log}: the log contains no events")
    ignored = sender.count_ignored_events()
    counts = f"{sender.accepted_count - ignored.total():,} events accepted"
    counts += f", {sender.rejected_count:,} rejected"
    print(counts + (f", {ignored.total():,} ignored" if ignored else ""))
    if ignored:
        users = describe_forgotten_users(sorted(ignored))
        raise RensouError(f"{users}, so older events are ignored; --unforget replays them anyway")
    if sender.rejected_count:
        raise typer.Exit(1)


class _BatchSender:
    """Sends batches of lines, and counts the events ignored because of an earlier `forget`."""

    def __init__(self, client: Client, log: Path, unforget: bool) -> None:
        self.accepted_count = self.rejected_count = 0
        self._client, self._log, self._unforget = client, log, unforget
        self._checked_users = {""}
        self._previously_forgotten: set[str] = set()
        self._forgotten_by_log: set[str] = set()
        self._ignored: Counter[str] = Counter()

    def send_batch(self, batch: Sequence[NumberedLine]) -> None:
        headers = [_parse_header(line) for _, line in batch]
        users_to_forget = {str(header.user) for header in headers if header.type == "forget"}
        users = {str(header.user) for header in headers if header.type != "forget"}
        self._check_users(users - self._checked_users)
        self._forgotten_by_log |= users_to_forget
        # The receipt lists superseded events only if the request sets `wait`.
        wait = bool(users_to_forget or users & self._previously_forgotten)
        receipt = self._client.send([line for _, line in batch], wait=wait, replay=True)
        self._process_receipt(receipt, batch, headers)

    def count_ignored_events(self) -> Counter[str]:
        """Return the count of ignored events by user, except users that the log itself forgets."""
        users = self._previously_forgotten - self._forgotten_by_log
        return Counter({user: count for user, count in self._ignored.items() if user in users})

    def _check_users(self, users: set[str]) -> None:
        self._checked_users |= users
        names = [user for user in users if len(user) <= MAX_NAME_LENGTH]
        forgotten = self._client.call("POST", "/v1/forgotten", {"users": names}) if names else {}
        if self._unforget and forgotten:
            events = [{"type": "unforget", "user": user} for user in forgotten]
            if rejected := self._client.send(events).rejected:
                raise RensouError(f"--unforget: {rejected[0].error}")
        else:
            self._previously_forgotten.update(forgotten)

    def _process_receipt(
        self, receipt: Receipt, batch: Sequence[NumberedLine], headers: list[_EventHeader]
    ) -> None:
        for rejection in receipt.rejected[: max(_MAX_PRINTED_ERRORS - self.rejected_count, 0)]:
            print_to_stderr(f"{self._log}:{batch[rejection.index][0]}: {rejection.error}")
        self.accepted_count += receipt.accepted
        self.rejected_count += len(receipt.rejected)
        for superseded in receipt.superseded:
            header = headers[superseded.index]
            if superseded.reason == "forgotten":
                self._ignored[str(header.user)] += 1
            elif superseded.reason == "repeated_forget" and header.time is None:
                print_to_stderr(
                    f"{self._log}:{batch[superseded.index][0]}: {header.user!r} was already "
                    "forgotten, so nothing was erased; `rensou forget` erases newer data"
                )


def _reject_truncated_export(log: Path) -> None:
    """Raise an error if `log` is a truncated export, before any of its events is sent.

    A pipe can be read only once, so its truncation is detected only after sending.
    """
    if log.is_file():
        lines = read_log(log)
        if has_export_mark(next(lines, (0, b""))[1]):
            deque(lines, maxlen=0)


def _parse_header(line: bytes) -> _EventHeader:
    try:
        return _decode_header(line)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return _EventHeader()


def _batch_by_due_time(
    lines: Iterator[NumberedLine], speed: float
) -> Iterator[Sequence[NumberedLine]]:
    """Yield batches of the `lines` that are due at `speed`, sleeping until the next is due."""
    start_time, first_event_time = time.monotonic(), 0.0
    due_lines: list[NumberedLine] = []
    for line_number, line in lines:
        event_time = 0.0
        with suppress(InvalidError):
            event_time = parse_time(_parse_header(line).time or 0)
        if event_time:
            first_event_time = first_event_time or event_time
            due_time = start_time + (event_time - first_event_time) / speed
            if due_lines and due_time > time.monotonic():
                yield due_lines
                due_lines = []
            time.sleep(max(due_time - time.monotonic(), 0))
        due_lines.append((line_number, line))
        if len(due_lines) == _BATCH_SIZE:
            yield due_lines
            due_lines = []
    yield due_lines
