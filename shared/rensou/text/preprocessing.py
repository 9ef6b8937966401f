"""Tokenises events before they are logged, so that no worker's partition waits for one page."""

import asyncio
import logging
from collections.abc import Iterator, Sequence

from rensou.events.validated import Event
from rensou.process_pool import POOL, JobFailedError
from rensou.text.content import Content, tokenize_content
from rensou.text.sentences import MAX_CHARACTERS

logger = logging.getLogger(__name__)

MAX_RAW_TEXT_LENGTH = 10_000
"""The maximum total `text` of a batch that is logged raw. A worker tokenises it in milliseconds."""
MAX_RAW_EVENT_LENGTH = 30_000
"""The maximum length of one event's `words`, or its `text` in a bulk load, that is logged raw."""

# A job is about 50 ms of work. Its cost is counted in characters of `text`.
_JOB_COST = 250_000
_HTML_CHARACTER_COST = 8
_HTML_DOCUMENT_COST = 10_000

type _Source = tuple[str | None, str | None, str | None]


async def preprocess_events(events: Sequence[Event], is_bulk: bool = False) -> None:
    """Replace `html`, and `text` or `words` over the limits above, with `words` and `html_title`.

    Changes `events` in place. If extraction fails or times out, the event loses only its content.
    With `is_bulk`, the batch's total `text` has no limit: workers tokenise it in less CPU time.
    """
    with_content = [event for event in events if event.words or event.text or event.html]
    for event in with_content:
        if event.words:
            event.text = event.html = None
        elif event.text:
            event.html = None
    keeps_text = (
        is_bulk or sum(len(event.text or "") for event in with_content) <= MAX_RAW_TEXT_LENGTH
    )
    pending = [
        event
        for event in with_content
        if event.html
        or (event.text and not keeps_text)
        or len(event.words or event.text or "") > MAX_RAW_EVENT_LENGTH
    ]
    if pending:
        key = get_sole_user(pending)
        await asyncio.gather(*(_tokenize_events(key, job) for job in _split_jobs(pending)))


def get_sole_user(events: Sequence[Event]) -> str:
    """Return the user of all `events`, or the empty string if they do not have exactly one."""
    users = {event.user for event in events}
    return users.pop() if len(users) == 1 else ""


def _split_jobs(events: list[Event]) -> Iterator[list[Event]]:
    job: list[Event] = []
    job_cost = 0
    for event in events:
        cost = len(event.words or event.text or "")
        if event.html:
            cost = _HTML_DOCUMENT_COST + _HTML_CHARACTER_COST * len(event.html)
        if job and job_cost + cost > _JOB_COST:
            yield job
            job, job_cost = [], 0
        job.append(event)
        job_cost += cost
    yield job


async def _tokenize_events(key: str, events: list[Event]) -> None:
    sources = [
        (event.words, event.text and event.text[:MAX_CHARACTERS], event.html) for event in events
    ]
    try:
        contents = await POOL.run(key, _tokenize_sources, sources)
    except JobFailedError:
        if len(events) > 1:
            for event in events:
                await _tokenize_events(key, [event])
            return
        logger.warning("a page is stored without its text: extraction failed or timed out")
        contents = [Content()]
    for event, content in zip(events, contents, strict=True):
        event.words, event.html_title = content
        event.text = event.html = None


def _tokenize_sources(sources: list[_Source]) -> list[Content]:
    return [tokenize_content(*source) for source in sources]
