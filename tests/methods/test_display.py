"""What others see of a page is the `page` event's, else what most public savers gave."""

from collections import Counter

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rensou.kernels.arrays import as_ids
from rensou.redaction import redact_title, redact_url
from rensou.settings import Settings
from rensou.store import records
from rensou.store.layout import CLUSTER_STATS, USERMODEL
from rensou.store.records import (
    Block,
    Bookmark,
    Erasure,
    PageRecord,
    TextPart,
    TextRecord,
    TextSource,
)
from rensou.urls import parse_url
from rensou.view.view import View
from tests.reference.events import (
    build_test_view,
    get_sentences,
    make_bookmark_event,
    make_page_event,
    make_view_event,
)

URL = "https://docs.example/guide"
PAGE = parse_url(URL).page


def get_display(view):
    return view.get_urls_and_titles(as_ids([view.pages.find_id(PAGE)]))[0]


def get_public_words(view):
    parts = get_sentences(view, view.texts.public_rows[view.pages.find_id(PAGE)])
    return [" ".join(word for sentence in part for word in sentence) for part in parts]


def test_one_backdated_saver_does_not_outvote_five():
    honest = [
        make_bookmark_event(f"user{n}", URL, title="Guide", text="Useful.", time=100)
        for n in range(5)
    ]
    spelling = "https://docs.example/x/../guide/?utm_source=m"
    view = build_test_view(
        [make_bookmark_event("sixth", spelling, title="Spam", text="Pills.", time=1), *honest]
    )
    assert get_display(view) == (URL, "Guide")
    assert get_public_words(view) == ["guide", "useful"]


def test_a_tie_goes_to_the_first_arrival_whatever_the_time():
    view = build_test_view(
        [
            make_bookmark_event("b", URL, title="Original", text="Useful.", time=100),
            make_bookmark_event("a", f"{URL}/", title="Spam", text="Pills.", time=1),
        ]
    )
    assert get_display(view) == (URL, "Original")
    assert get_public_words(view) == ["original", "useful"]


def test_urls_vote_in_their_displayed_form():
    spellings = [f"{URL}/", f"{URL}?utm_source=a", f"{URL}#section"]
    view = build_test_view(
        [make_bookmark_event(f"user{n}", url) for n, url in enumerate(spellings)]
    )
    assert get_display(view) == (URL, None)


def test_titles_from_html_count_as_votes():
    html = "<title>Guide</title><p>Useful.</p>"
    savers = [
        make_bookmark_event("a", URL, title="Spam"),
        make_bookmark_event("b", URL, html=html),
        make_bookmark_event("c", URL, html=html),
    ]
    assert get_display(build_test_view(savers)) == (URL, "Guide")


def test_a_page_event_overrides_the_savers_and_keeps_its_anchor():
    events = [
        make_bookmark_event("a", URL, title="Saved"),
        make_page_event(f"{URL}?utm_source=m#usage"),
    ]
    assert get_display(build_test_view(events)) == (f"{URL}#usage", "Saved")
    assert get_display(build_test_view([*events, make_page_event(URL, title="Listed")])) == (
        URL,
        "Listed",
    )


@pytest.mark.parametrize(
    "record",
    [
        Bookmark("a", PAGE, 0, 1.0, URL, title="\x1b[2J" + "x" * 165_000),
        PageRecord(PAGE, 1.0, URL, title="\x1b[2J" + "x" * 165_000),
    ],
    ids=["bookmark", "listing"],
)
def test_a_title_of_format_1_is_normalized(record):
    view = View(Settings())
    view.apply_records(CLUSTER_STATS, [record])
    assert get_display(view) == (URL, "x" * 1000)


def test_a_page_with_many_savers_decodes_few_records(monkeypatch):
    def create_bookmark(number):
        url = URL if number % 3 else f"{URL}/"
        return Bookmark(f"user{number}", PAGE, 0, 1.0, url, title=url[-2:], arrival=number + 1)

    view, decoded, decode = View(Settings()), [], records.decode_bookmark
    view.apply_records(CLUSTER_STATS, map(create_bookmark, range(50_000)))
    monkeypatch.setattr(records, "decode_bookmark", lambda x: decoded.append(x) or decode(x))
    for number in range(50_000, 50_100):
        view.apply_records(CLUSTER_STATS, [create_bookmark(number)])
        assert get_display(view) == (URL, "de")
    assert len(decoded) < 10


def test_no_route_shows_a_credential_to_another_user(server):
    url = "https://files.example/doc?id=4#id_token=SECRET"
    title = f"Budget {url.removeprefix('https://')}"
    common = "https://files.example/common"
    server.send_valid_events(
        make_bookmark_event("owner", url, "budget", title=title),
        make_bookmark_event("owner", common, "budget", title="Budget overview"),
        make_bookmark_event("other", common, "budget"),
        make_view_event("reader", url),
    )
    responses = [
        server.http.get("/v1/recommendations", params={"user": "other"}),
        server.http.get("/v1/recommendations", params={"user": "other", "tag": "budget"}),
        server.http.get("/v1/recommendations.atom", params={"user": "other"}),
        server.http.get("/v1/related", params={"url": common}),
    ]
    for response in responses:
        assert "files.example/doc?id=4" in response.text
        assert "secret" not in response.text.lower()
    (ranked,) = server.http.post(
        "/v1/rank", json={"user": "other", "pages": [{"url": url}]}
    ).json()["items"]
    assert ranked["title"] == "Budget files.example/doc?id=4"
    words = {node.word for node in server.client.graph("reader").nodes}
    assert "budget" in words and "secret" not in words
    own = {item["url"]: item["title"] for item in server.get_items("/v1/bookmarks", user="owner")}
    assert own[url] == title


USERS = st.sampled_from("abcdefgh")
TIMES, ARRIVALS = st.sampled_from([1.0, 2.0, 3.0]), st.sampled_from([0, 0, 1, 2, 3])
PRIVACY = st.sampled_from([None, None, False, True])
TITLES = st.sampled_from([None, "One", "One", " One ", "Two", "\x00"])
BOOKMARKS = st.builds(
    Bookmark,
    user=USERS,
    page=st.just(PAGE),
    slot=st.just(0),
    time=TIMES,
    url=st.sampled_from([URL, URL, f"{URL}#a", f"{URL}/", f"{URL}/?utm_id=1", ""]),
    private=st.sampled_from([False, False, False, True]),
    title=TITLES,
    title_private=PRIVACY,
    arrival=ARRIVALS,
)
PASSAGES = st.builds(
    TextRecord,
    user=USERS,
    page=st.just(PAGE),
    source=st.sampled_from([TextSource.BOOKMARK, TextSource.BOOKMARK, TextSource.VIEW]),
    part=st.sampled_from(TextPart),
    time=TIMES,
    words=st.sampled_from(["one", "two", "three", ""]),
    private=PRIVACY,
    raw=TITLES,
    arrival=ARRIVALS,
)
BLOCKS = st.builds(Block, time=TIMES, active=st.booleans(), user=USERS)
RECORDS = st.one_of(BOOKMARKS, PASSAGES, BLOCKS, st.builds(Erasure, USERS))


def choose_winner(votes):
    """Each vote is `(value, arrival, time, user)`."""
    votes = [vote for vote in votes if vote[0]]
    counts = Counter(vote[0] for vote in votes)
    ranked = sorted((-counts[v], at, 0 if at else time, user, v) for v, at, time, user in votes)
    return ranked[0][-1] if ranked else None


def compute_expected(stored):
    """Return the URL, the title, and the words of the title and the body, from records alone."""
    urls, titles, words = [], [], {part: [] for part in TextPart}
    for bookmark in (record for record in stored.values() if isinstance(record, Bookmark)):
        user, block = bookmark.user, stored.get((bookmark.user, Block))
        if not bookmark.public or (block and block.active):
            continue
        urls.append((redact_url(bookmark.url), bookmark.arrival, bookmark.time, user))
        title = None if bookmark.title_private else bookmark.title
        arrival = bookmark.arrival
        for part in TextPart:
            passage = stored.get((user, TextRecord, TextSource.BOOKMARK, part))
            if passage and passage.words and not passage.private:
                words[part].append((passage.words, passage.arrival, passage.time, user))
                if part is TextPart.TITLE and not title:
                    title, arrival = passage.raw, passage.arrival
        titles.append((redact_title(title or ""), arrival, bookmark.time, user))
    display = choose_winner(urls), choose_winner(titles)
    return display, [choose_winner(words[part]) or "" for part in TextPart]


def store_record(stored, service, record):
    if isinstance(record, Erasure):
        for key in [key for key in stored if key[0] == record.user]:
            if (key[1] is TextRecord) == (service == USERMODEL):
                del stored[key]
    elif isinstance(record, TextRecord):
        stored[record.user, TextRecord, record.source, record.part] = record
    else:
        stored[record.user, type(record)] = record


def assert_matches_reference(view, stored):
    display, words = compute_expected(stored)
    if display[0]:
        assert get_display(view) == display
    assert get_public_words(view) == words


@seed(1)
@settings(max_examples=200, deadline=None)
@given(
    st.lists(BOOKMARKS, min_size=6, max_size=12),
    st.lists(st.lists(RECORDS, min_size=1, max_size=3), min_size=10, max_size=25),
    st.randoms(),
)
def test_display_depends_on_the_stored_records_alone(bookmarks, batches, random):
    view, stored = View(Settings()), {}
    for batch in [bookmarks, *batches]:
        service = random.choice([CLUSTER_STATS, USERMODEL])
        for record in batch:
            store_record(stored, service, record)
        view.apply_records(service, batch)
        view.texts.update_documents()
        assert_matches_reference(view, stored)

    reloaded = View(Settings())
    for record in random.sample(list(stored.values()), len(stored)):
        reloaded.apply_records(CLUSTER_STATS, [record])
    reloaded.texts.update_documents()
    assert_matches_reference(reloaded, stored)


def test_a_page_that_needs_its_credential_is_not_displayed(server):
    """Its displayed URL would name another page, so that a dismissal would have no effect."""
    url = "https://signed.example/doc?id=4&X-Amz-Signature=SECRET"
    server.send_valid_events(
        make_bookmark_event("signer", url, "signed"),
        make_bookmark_event("signer", "https://signed.example/", "signed"),
    )
    displayed = [item["url"] for item in server.get_items("/v1/recommendations", tag="signed")]
    assert displayed == ["https://signed.example/"]
    assert url in [item["url"] for item in server.get_items("/v1/bookmarks", user="signer")]


def test_a_page_event_is_offered_without_its_credential_and_can_be_dismissed(server):
    def list_urls():
        items = server.get_items("/v1/recommendations", user="subscriber")
        return sorted(item["url"] for item in items if "letters.example" in item["url"])

    slug_url = "https://letters.example/read?key=annual-report-2025"
    server.send_valid_events(
        make_page_event("https://letters.example/read?id=1&token=SECRET"), make_page_event(slug_url)
    )
    assert list_urls() == ["https://letters.example/read?id=1", slug_url]
    server.send_valid_events({"type": "dismiss", "user": "subscriber", "url": list_urls()[0]})
    assert list_urls() == [slug_url]
