"""URL canonicalisation, which maps all URL variants of a page to one identity."""

import re
from hashlib import blake2b
from typing import NamedTuple

import ada_url

from rensou.errors import InvalidError

MAX_URL_LENGTH = 8192
MAX_STORED_URL_LENGTH = 12 * MAX_URL_LENGTH
"""Format 1 applied the limit before percent-encoding, which expands one character up to 12-fold."""

TRACKING_PARAMETER = re.compile(
    r"(utm_\w+|fbclid|gclid|gclsrc|dclid|gbraid|wbraid|msclkid|yclid|twclid|ttclid|igshid"
    r"|mc_cid|mc_eid|_hsenc|_hsmi|mkt_tok|_ga|_gl)(=|$)",
    re.IGNORECASE,
)
_SCHEME_AND_WWW = r"https?://(?:www\.(?=[^./]+\.))?"
_HOST = r"(?:(?!xn--)[a-z0-9-]+\.)+[a-z]+"
# A URL that the WHATWG parser would leave unchanged, and that has no query or fragment.
_SIMPLE_URL = re.compile(rf"{_SCHEME_AND_WWW}({_HOST}(?:/[\w~-][\w.~-]*)*)/?", re.ASCII)
_SIMPLE_HOST = re.compile(rf"{_SCHEME_AND_WWW}({_HOST})(?:/|\Z)")
_LEADING_WWW = re.compile(r"\A(?:www\.(?=.*\.))+")
_LEADING_WILDCARD = re.compile(r"\A(?:\*?\.|www\.(?=.*\.))+")
_HOST_ONLY = re.compile(r"(?i:https?://)?(\[[^]/]+\]|[^/\\?#:@]+)/?")
_URL_COMPONENTS = re.compile(
    r"https?://(?:([^/]*)@)?([^/]*)([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.DOTALL
)
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class ParsedUrl(NamedTuple):
    url: str
    """The URL variant that the caller sent, without any user name or password."""
    page: int
    """A signed 64-bit hash of the page's identity."""


def compute_hash64(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def parse_url(url: str, field: str = "url", max_length: int = MAX_URL_LENGTH) -> ParsedUrl:
    """Return the URL to store and its page hash.

    Raise `InvalidError`, naming `field`, unless `url` is an absolute http or https URL of at most
    `max_length` characters, both before and after WHATWG normalisation.
    """
    if len(url) > max_length:
        raise InvalidError(f"{field}: longer than {max_length} characters")
    if len(url) < max_length and (simple_match := _SIMPLE_URL.fullmatch(url)):
        return ParsedUrl(url, compute_hash64(simple_match[1]))
    url_variant, identity = canonicalize_url(url, field, max_length)
    return ParsedUrl(url_variant, compute_hash64(identity))


def canonicalize_url(
    url: str, field: str = "url", max_length: int = MAX_STORED_URL_LENGTH
) -> tuple[str, str]:
    """Return the URL variant to store, and the page identity: `host/path?sorted-query#route`."""
    url = url.strip()
    try:
        normalized = ada_url.normalize_url(url)
        # Stored URLs are parsed again, and the parser rejects some of its own output.
        if normalized != url and len(normalized) <= max_length:
            normalized = ada_url.normalize_url(normalized)
    except ValueError:
        raise InvalidError(f"{field}: not an absolute URL") from None
    if len(normalized) > max_length:
        raise InvalidError(
            f"{field}: longer than {max_length} characters once normalised ({len(normalized)})"
        )
    if (parts := _URL_COMPONENTS.fullmatch(normalized)) is None:
        raise InvalidError(f"{field}: only http and https pages are accepted")
    credentials, host, path, query, fragment = parts.groups()
    if len(host) > MAX_URL_LENGTH:
        raise InvalidError(f"{field}: the host is longer than {MAX_URL_LENGTH} characters")
    if credentials is not None or _CONTROL.search(url) or "://" not in url[:8]:
        url = parts[0].replace(f"{credentials}@", "", 1) if credentials else parts[0]

    identity = _normalize_host(host) + _normalize_escapes(path).rstrip("/")
    if pairs := [
        pair
        for pair in _normalize_escapes(query or "").split("&")
        if pair and not TRACKING_PARAMETER.match(pair)
    ]:
        # The sort is stable, because the order of one name's values can matter.
        identity += "?" + "&".join(sorted(pairs, key=lambda pair: pair.partition("=")[0]))
    if fragment and fragment[0] in "/!" and (route := _normalize_escapes(fragment).strip("!/")):
        identity += "#" + route
    return url, identity


def extract_host(url: str) -> str:
    """Return the host of a valid `url`, without `www.`, a trailing dot or a port."""
    if (simple_match := _SIMPLE_HOST.match(url)) and not simple_match[1].startswith("www."):
        return simple_match[1]
    host = re.split(r"[/?#]", canonicalize_url(url)[1], maxsplit=1)[0]
    host = host if host.endswith("]") else host.rsplit(":", 1)[0]
    return _LEADING_WWW.sub("", host.rstrip("."))


def parse_host(host: str) -> str:
    """Return `host` normalised as by `extract_host`.

    `*.example.com`, `.example.com` and the URL of a site's root are accepted. A path or a port is
    rejected, because it would be ignored.
    """
    parts = _HOST_ONLY.fullmatch(host.strip())
    if parts is None:
        raise InvalidError("host: expected a host name with no path or port; use url for one page")
    name = _LEADING_WILDCARD.sub("", extract_host(parse_url(f"https://{parts[1]}", "host").url))
    if "*" in name or not name:
        raise InvalidError("host: expected a complete name; its subdomains are always included")
    return name if name == parts[1] else extract_host(parse_url(f"https://{name}", "host").url)


def _normalize_host(host: str) -> str:
    host = host.removesuffix(".")
    return host[4:] if host.startswith("www.") and "." in host[4:] else host


def _normalize_escapes(text: str) -> str:
    """Decode unreserved characters and convert other escapes to upper case (RFC 3986 §6.2.2)."""

    def normalize_escape(escape: re.Match[str]) -> str:
        character = chr(int(escape[0][1:], 16))
        return character if _UNRESERVED.match(character) else escape[0].upper()

    return _ESCAPE.sub(normalize_escape, text)
