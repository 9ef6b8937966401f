from xml.etree import ElementTree

import feedparser
import httpx

from tests.servers.serve import KEY

TITLE = "<script>alert(1)</script> & ]]> \x08\uffff 日本語"


def get_atom_feed(server, **query):
    return httpx.get(f"{server.url}/v1/recommendations.atom", params=query, trust_env=False)


def test_atom_feed_contains_recommendations_as_plain_text(server):
    def make_bookmark_event(user, page, **fields):
        url = f"https://atom.example/{page}"
        return {"type": "bookmark", "user": user, "url": url, "text": "Words.", **fields}

    server.send_valid_events(
        *(
            make_bookmark_event(user, page, tags=["<i>\x01"])
            for user in ("reader", "peer")
            for page in "ab"
        ),
        make_bookmark_event("peer", "c?x=1&y=2", tags=["<i>\x01"], title=TITLE),
    )
    token = server.issue_token("read", "reader")
    response = get_atom_feed(server, token=token, tag="<i>\x01", method="clusters")
    assert response.headers["content-type"].startswith("application/atom+xml")
    assert not [
        element
        for element in ElementTree.fromstring(response.content).iter()
        if "script" in element.tag
    ]
    (item,) = feedparser.parse(response.content).entries
    assert item.title == TITLE.replace("\x08\uffff", "\ufffd")
    assert item.title_detail.type == item.summary_detail.type == "text/plain"
    assert item.link == item.id == "https://atom.example/c?x=1&y=2"

    recommendations = server.get_items("/v1/recommendations", user="reader", limit=20)
    entries = feedparser.parse(get_atom_feed(server, token=token).content).entries
    assert recommendations
    assert [entry.title for entry in entries if "\ufffd" not in entry.title] == [
        page["title"] or page["url"]
        for page in recommendations
        if "\uffff" not in (page["title"] or "")
    ]


def test_atom_url_accepts_only_read_token_of_same_user(server):
    assert get_atom_feed(server, user="reader").status_code == 401
    assert get_atom_feed(server, user="reader", token=KEY).status_code == 401
    assert get_atom_feed(server, token=server.issue_token("user", "reader")).status_code == 403
    assert (
        get_atom_feed(server, user="peer", token=server.issue_token("read", "reader")).status_code
        == 403
    )
