"""The form in which a URL or a title is displayed to users other than its sender."""

import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote

import ada_url

from rensou.titles import MAX_TITLE_LENGTH, normalize_title, remove_control_codes
from rensou.urls import TRACKING_PARAMETER, canonicalize_url

# Parameter names are compared percent-decoded, in lower case, and without punctuation.
_CREDENTIAL_NAME = re.compile(
    r".*(?:token|secret|password|passwd|passphrase|passcode|signature|credentials?|hmac|jwt"
    r"|(?:api|app|access|auth|client|consumer|license|private|secret|session|subscription)key"
    r"|accesskeyid|sessionid|sessid|authcode|accesscode|authorizationcode)"
    r"|(?:xamz|xgoog|xoss|oauth|aspsessionid).*"
    r"|sig|pwd|otp|authorization|bearer|assertion|samlresponse|samlart|codeverifier|sessionstate"
    r"|keypairid|googleaccessid|rlkey|resourcekey|hdnts|hdnea|cfid|oscsid|zenid"
)
# These names also have non-credential uses: `sid=1234` is a story id, and `key=C` a musical key.
_AMBIGUOUS_NAMES = frozenset({"auth", "key", "pass", "pw", "sess", "session", "sid", "ticket"})
_ORDINARY_VALUE = re.compile(r"[0-9/]{0,16}|.{0,3}")
_SLUG = re.compile(r"[a-z]{1,15}(?:[-_](?:[a-z]{1,15}|[0-9]{1,8}))+")
# The other parameters of a signed URL: CloudFront, S3 and Azure shared access signatures.
_SIGNED_URL_NAME = re.compile(
    r"expires|policy|s[eiprstv]|s(?:dd|es|ip|pr|rt)|sk(?:[estv]|oid|tid)|sa?u?oid|scid"
)
_MAX_NON_CREDENTIAL_CODE_LENGTH = 19
_MAX_ENCODING_DEPTH = 4

_PARAMETER = re.compile(r"(?:^|(?<=[/?#&;]))([^/?#&;=]+)=(?=([^?#&;=]*))")
_PUNCTUATION = re.compile(r"[^a-z0-9]+")
_USER_INFO = re.compile(r"(?<=://)[^/?#]*@")
_PATH_SEPARATOR = re.compile(r"([/;&]|%3[bB])")
_QUERY_SEPARATOR = re.compile(r"([&;])")
_ASP_NET_SESSION = re.compile(r"/\((?:[A-Z]\([\w-]{16,}\))+\)(?=/|\Z)")
_MAY_NEED_REDACTION = re.compile(r"[?#=@(]|%(?:25)*3[dD]")
_MAY_CONTAIN_CREDENTIAL = re.compile(r"=|%(?:25)*3[dD]|://[^/?#\s:]*(?::[^/?#\s:]*)?@|/\([A-Z]\(")
_IDENTITY_HOST = re.compile(r"\A[^/?#]*")
_URL_START = re.compile(r"[/?#]|%(?:25)*3[fF]")


def redact_url(url: str, is_listed: bool = False) -> str:
    """Return `url` normalised as by a browser, without tracking parameters or credentials.

    A fragment is kept if it is a `#/` or `#!` route. The URL of a `page` event (`is_listed`) also
    keeps a plain anchor, and an ambiguous parameter if its value is words joined by hyphens.
    """
    with suppress(ValueError):
        url = ada_url.normalize_url(url)
    if not _MAY_NEED_REDACTION.search(url):
        return url
    return _remove_parameters(url, keep_anchor=is_listed, is_listed=is_listed)


def has_identifying_credential(url: str, is_listed: bool = False) -> bool:
    """Return whether `redact_url` would turn `url` into the URL of another page."""
    if not may_contain_credential(url):
        return False
    # The result must depend only on what all URL variants of the page have in common.
    canonical = _IDENTITY_HOST.sub("https://example.com", canonicalize_url(url)[1]).replace(
        "#", "#/", 1
    )
    return canonicalize_url(redact_url(canonical, is_listed))[1] != canonicalize_url(canonical)[1]


def redact_title(title: str) -> str:
    """Return `title` normalised, with the credentials removed from each URL in it.

    A URL needs no scheme here, since browsers omit it from the title of an untitled page.
    """
    title = remove_control_codes(title[: 10 * MAX_TITLE_LENGTH])
    if may_contain_credential(title):
        title = " ".join(
            _remove_parameters(word, keep_anchor=True) if _URL_START.search(word) else word
            for word in title.split()
        )
    return normalize_title(title)


def may_contain_credential(text: str) -> bool:
    """Return `False` if `text` certainly has no URL with a credential. This is a fast check."""
    has_marker = "=" in text or "%" in text or "@" in text or "/(" in text
    return has_marker and bool(_MAY_CONTAIN_CREDENTIAL.search(text))


def _remove_parameters(url: str, keep_anchor: bool, is_listed: bool = False) -> str:
    url_names = {name for name, _ in _parse_parameters(_percent_decode(url))}

    def has_credential(text: str) -> bool:
        decoded = _percent_decode(text)
        return bool(_USER_INFO.search(decoded)) or any(
            _is_credential(name, value, url_names, is_listed)
            for name, value in _parse_parameters(decoded)
        )

    resource, separator, fragment = _USER_INFO.sub("", url).partition("#")
    resource = _filter_resource(resource, has_credential)
    if fragment.startswith(("/", "!")):
        # The anchor inside a route is part of the page's identity.
        route, separator, anchor = fragment[1:].partition("#")
        anchor = "" if has_credential(anchor) else separator + anchor
        return f"{resource}#{fragment[0]}{_filter_resource(route, has_credential)}{anchor}"
    if keep_anchor and not has_credential(fragment):
        return resource + separator + fragment
    return resource


def _filter_resource(resource: str, has_credential: Callable[[str], bool]) -> str:
    """Filter the path and the query of `resource`: a URL or a route, without a fragment."""
    path, separator, query = _ASP_NET_SESSION.sub("", resource).partition("?")
    path = _remove_segments(path, _PATH_SEPARATOR, has_credential)
    filtered_query = _remove_segments(
        query,
        _QUERY_SEPARATOR,
        lambda parameter: (
            bool(TRACKING_PARAMETER.match(_percent_decode(parameter))) or has_credential(parameter)
        ),
    )
    return path + separator + filtered_query if filtered_query or not query else path


def _remove_segments(
    text: str, separators: re.Pattern[str], should_remove: Callable[[str], bool]
) -> str:
    """Remove from `text` each segment for which `should_remove` is true, with its separator."""
    parts = ["", *separators.split(text)]
    kept_segments: list[tuple[str, str]] = []
    has_removed_slash = False
    for separator, segment in zip(parts[::2], parts[1::2], strict=True):
        if should_remove(segment):
            has_removed_slash |= separator == "/"
        else:
            # Without that slash, the segment could become part of the host.
            kept_segments.append(("/" if has_removed_slash else separator, segment))
            has_removed_slash = False
    return "".join(part for pair in kept_segments for part in pair).removeprefix(
        kept_segments[0][0] if kept_segments else ""
    )


def _is_credential(name: str, value: str, url_names: set[str], is_listed: bool) -> bool:
    """Return whether a parameter is a credential. `url_names` has all parameter names of
    its URL.
    """
    if name in _AMBIGUOUS_NAMES:
        return not (_ORDINARY_VALUE.fullmatch(value) or (is_listed and _SLUG.fullmatch(value)))
    if name == "code":
        return (
            bool(url_names & {"state", "sessionstate"})
            or len(value) > _MAX_NON_CREDENTIAL_CODE_LENGTH
        )
    if name == "state":
        return "code" in url_names
    if _SIGNED_URL_NAME.fullmatch(name):
        return bool(url_names & {"sig", "signature"})
    return bool(_CREDENTIAL_NAME.fullmatch(name))


def _parse_parameters(decoded: str) -> list[tuple[str, str]]:
    """Return each normalised name with its value, including those of nested URLs."""
    return [
        (_PUNCTUATION.sub("", name.lower()), value) for name, value in _PARAMETER.findall(decoded)
    ]


def _percent_decode(text: str) -> str:
    """Percent-decode `text` repeatedly, since each nested URL adds a level of encoding."""
    for _ in range(_MAX_ENCODING_DEPTH if "%" in text else 0):
        text = unquote(text)
    return text
