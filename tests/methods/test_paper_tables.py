"""Tables 3 and 4 of the first paper, from events, through HTTP."""

import pytest

from tests.reference.events import make_bookmark_event

QUERY = {"user": "reader", "tag": "web"}
JAVASCRIPT, AJAX = ({"user": "mika", "tag": tag} for tag in ("javascript", "ajax"))
PROGRAMMING, RUBY = {"user": "sora", "tag": "programming"}, {"user": "ken", "tag": "ruby"}


def list_urls(kind, first, last):
    return [f"https://tables.example/{kind}/{number}" for number in range(first, last)]


@pytest.fixture(scope="module", autouse=True)
def tables(server):
    """The query has tagged the `in` pages, and saved the `out` pages without the tag."""
    urls_by_cluster = {
        ("reader", "web"): list_urls("in", 0, 57),
        ("reader", "other"): list_urls("out", 0, 20),
        ("mika", "javascript"): [*list_urls("in", 0, 22), *list_urls("new", 0, 1)],
        ("mika", "ajax"): [
            *list_urls("in", 16, 30),
            *list_urls("out", 0, 2),
            *list_urls("new", 1, 2),
        ],
        ("mika", "other"): list_urls("in", 0, 57),
        ("sora", "programming"): [
            *list_urls("in", 0, 22),
            *list_urls("out", 0, 10),
            *list_urls("new", 2, 4),
        ],
        ("sora", "other"): list_urls("in", 22, 47),
        ("ken", "ruby"): [
            *list_urls("in", 56, 57),
            *list_urls("out", 6, 10),
            *list_urls("new", 3, 4),
        ],
        ("ken", "other"): list_urls("in", 25, 53),
    }
    tags = {}
    for (user, tag), values in urls_by_cluster.items():
        for url in values:
            tags.setdefault((user, url), []).extend([] if tag == "other" else [tag])
    server.send_valid_events(
        *(make_bookmark_event(user, url, *values) for (user, url), values in tags.items())
    )


@pytest.mark.parametrize(
    ("source", "n", "k", "similarity"),
    [
        (JAVASCRIPT, 57, 22, 11.04),
        (AJAX, 59, 14, -11.41),
        ({"union": [JAVASCRIPT, AJAX]}, 59, 30, 30.24),
        (PROGRAMMING, 57, 22, 11.04),
        (RUBY, 33, 1, -24.16),
        ({"difference": [PROGRAMMING, RUBY]}, 53, 22, 14.28),
    ],
)
def test_compare_reproduces_table_row(server, source, n, k, similarity):
    result = server.client.compare(QUERY, source)
    assert (result.n, result.k, round(result.similarity, 2)) == (n, k, similarity)


def test_neighbors_are_the_positive_rows(server):
    result = server.client.neighbors("reader", "web").items
    assert [(x.user, x.tag, x.n, x.k) for x in result] == [
        ("mika", "javascript", 57, 22),
        ("sora", "programming", 57, 22),
    ]


def test_composed_finds_both_tables_automatically(server):
    def get_scores(method):
        items = server.client.recommend("reader", "web", method=method).items
        return {item.url[-1]: (round(item.score, 2), *item.reasons) for item in items}

    assert {name: score for name, (score, _) in get_scores("clusters").items()} == dict.fromkeys(
        "023", 11.04
    )
    union = 30.24, "in mika[javascript] + mika[ajax], which is like your [web] (n=59, k=30)"
    difference = 14.28, "in sora[programming] − ken[ruby], which is like your [web] (n=53, k=22)"
    assert get_scores("composed") == {"0": union, "1": union, "2": difference}
