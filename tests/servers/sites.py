"""Fake servers on loopback for the collector's tests: a web site and linkding."""

import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape

from tests.servers.process import HOST


class RecordedRequest(NamedTuple):
    path: str
    headers: object
    time: float


class Site:
    """A fake web site that records the requests it receives.

    `pages` maps a path to `(status, headers, body)`, or to a function that takes a
    `RecordedRequest` and returns that tuple. A body is text, bytes, or an iterator of bytes. `tls`
    is an `ssl.SSLContext`.
    """

    def __init__(self, tls=None):
        self.pages, self.received_requests, site = {}, [], self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.received_requests.append(
                    request := RecordedRequest(self.path, self.headers, time.monotonic())
                )
                status, headers, body = site.build_response(request)
                body = body.encode() if isinstance(body, str) else body
                with suppress(OSError):
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.writelines([body] if isinstance(body, bytes) else body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def build_response(self, request):
        page = self.pages.get(urlsplit(request.path).path, (404, {}, ""))
        return page(request) if callable(page) else page

    def add_page(self, path, body, content_type="text/html; charset=utf-8", **headers):
        self.pages[path] = 200, {"Content-Type": content_type, **headers}, body
        return self.url + path

    def add_redirect(self, path, location):
        self.pages[path] = 302, {"Location": location}, ""
        return self.url + path

    def get_requests_to(self, path):
        return [request for request in self.received_requests if request.path == path]


def build_rss(*entries, title="A feed"):
    """Return an RSS document. Each entry is `(url, title, *extra_xml_elements)`."""
    items = "".join(
        f"<item><link>{escape(url)}</link><title>{escape(name)}</title>{''.join(extra_xml)}</item>"
        for url, name, *extra_xml in entries
    )
    return f'<rss version="2.0"><channel><title>{title}</title>{items}</channel></rss>'


def build_article_html(text, title="An article"):
    return f"<title>{title}</title><nav><a href=/>Sitemenu</a></nav><article><p>{text}</article>"


class Linkding(Site):
    """A fake of linkding's read-only API that returns at most two bookmarks per page."""

    def __init__(self, *tokens):
        super().__init__()
        self.accounts = {token: {} for token in tokens}
        self.sharing = dict.fromkeys(tokens, True)
        self.unlisted, self.broken, self._ids = set(), False, iter(range(1, 10**6))

    def add_bookmark(self, token, url, tags=(), day="2025-03-01", **overrides):
        date = f"{day}T00:00:00Z"
        link = {
            "id": next(self._ids),
            "url": url,
            "tag_names": list(tags),
            "title": "",
            "notes": "",
        }
        link |= {"description": "", "website_title": None, "is_archived": False, "shared": False}
        self.accounts[token][link["id"]] = link
        link |= {"date_added": date, "date_modified": date, **overrides}
        return link

    def count_syncs(self, token):
        """Return the number of syncs that have started for the account of `token`."""
        requests = self.get_requests_to("/api/user/profile/")
        return sum(request.headers["Authorization"] == f"Token {token}" for request in requests)

    def build_response(self, request):
        if self.broken:
            return 404, {"Content-Type": "text/html"}, "No such host here"
        status, body = self._handle_api_request(request)
        return status, {"Content-Type": "application/json"}, json.dumps(body)

    def _handle_api_request(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Token ")
        if token not in self.accounts:
            return 401, {"detail": "Invalid token."}
        links, target = dict(self.accounts[token]), urlsplit(request.path)
        if target.path == "/api/user/profile/":
            return 200, {"enable_sharing": self.sharing[token]}
        if id_match := re.fullmatch(r"/api/bookmarks/(\d+)/", target.path):
            link = links.get(int(id_match[1]))
            return (200, link) if link else (404, {"detail": "Not found."})
        archived = {"/api/bookmarks/": False, "/api/bookmarks/archived/": True}[target.path]
        matching_links = [
            link
            for link in links.values()
            if link["is_archived"] == archived and link["id"] not in self.unlisted
        ]
        offset = int(dict(parse_qsl(target.query)).get("offset", 0))
        next_url = "http://behind-a-proxy.invalid/" if offset + 2 < len(matching_links) else None
        return 200, {
            "count": len(matching_links),
            "next": next_url,
            "results": matching_links[offset : offset + 2],
        }
