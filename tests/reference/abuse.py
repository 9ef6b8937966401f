"""Request bodies that are valid, and costly for the server."""

import json

SVG_PAGE = "<svg>" + "<b>" * 60_000 + "</i>" * 60_000
TABLE_PAGE = "<table>" + ("<tr>" + "<td>word here</td>" * 10 + "</tr>") * 756 + "</table>"


def build_view(user, index, **fields):
    return {"type": "view", "user": user, "url": f"https://{user}.example/{index}", **fields}


def build_html_views(user, html, count):
    return [build_view(user, index, html=html) for index in range(count)]


def build_unknown_field_views(user):
    return [
        build_view(user, index, **{f"field{index}x{number}": 1 for number in range(90)})
        for index in range(4000)
    ]


def build_new_words(seed, count):
    """Return `count` distinct words in sentences of 20. No two seeds share a word."""
    return "".join(f"w{seed}x{n}{'. ' if n % 20 == 19 else ' '}" for n in range(count))


def build_new_word_views(user, first_seed=0):
    seeds = range(first_seed, first_seed + 400)
    return [build_view(user, seed % 50, text=build_new_words(seed, 2000)) for seed in seeds]


def encode_rank_request(user):
    """Return a body of about 7 MiB: 1,000 pages, in which no word occurs twice."""
    pages = [
        {"url": f"https://rank.example/{index}", "text": build_new_words(index, 820)}
        for index in range(1000)
    ]
    return json.dumps({"user": user, "pages": pages}).encode()
