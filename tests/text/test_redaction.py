"""URLs and titles lose credentials and tracking parameters, and nothing else."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from rensou.redaction import redact_title, redact_url
from rensou.titles import MAX_TITLE_LENGTH

BASE = "https://a.example/doc"
CREDENTIAL_NAMES = [
    *("token", "access_token", "id_token", "refresh-token", "accessToken", "private_token"),
    *("api_key", "apikey", "key", "client_secret", "password", "user[password]", "pwd", "auth"),
    *("X-Amz-Signature", "X-Amz-Credential", "X-Goog-Signature", "AWSAccessKeyId", "sig"),
    *("signature", "Key-Pair-Id", "PHPSESSID", "jsessionid", "session_id", "sid", "oauth_verifier"),
]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTPS://A.example:443/x/../doc?utm_source=m", BASE),
        ("https://u:p@a.example/doc", BASE),
        ("https://a.example", "https://a.example/"),
        ("https://例え.example/語 a", "https://xn--r8jz45g.example/%E8%AA%9E%20a"),
        (f"{BASE}?id=4&X-Amz-Signature=SECRET#id_token=SECRET", f"{BASE}?id=4"),
        (f"{BASE}?%75tm_medium=m&id=4&fbclid=1", f"{BASE}?id=4"),
        (f"{BASE}?code=SECRET&id=4&state=SECRET", f"{BASE}?id=4"),
        (f"{BASE}?code=SECRET#state=SECRET", BASE),
        (f"{BASE}?code={'SECRET' * 5}", BASE),
        (f"{BASE}?sv=2024&se=2030&sp=r&sr=b&skoid=x&sig=SECRET&id=4", f"{BASE}?id=4"),
        (f"{BASE}?Expires=1&Policy=SECRET&Signature=SECRET&Key-Pair-Id=SECRET", BASE),
        (f"{BASE};jsessionid=SECRET?id=4", f"{BASE}?id=4"),
        (f"{BASE};v=2;JSESSIONID=SECRET/part", f"{BASE};v=2/part"),
        (f"{BASE}%3Bjsessionid%3DSECRET", BASE),
        ("https://a.example/(S(lit3py55t21z5v55vlm25s55))/doc", BASE),
        (f"{BASE}?id=4;token=SECRET", f"{BASE}?id=4"),
        (f"{BASE}?next=https%3A%2F%2Fb.example%2F%3Ftoken%3DSECRET&id=4", f"{BASE}?id=4"),
        (f"{BASE}?next=https%3A%2F%2Fu%3ASECRET%40b.example", BASE),
        (f"{BASE}#section", BASE),
        (f"{BASE}#/route?token=SECRET&tab=2&utm_source=m#section", f"{BASE}#/route?tab=2#section"),
        (f"{BASE}#!/route#access_token=SECRET", f"{BASE}#!/route"),
        (f"{BASE}#/access_token=SECRET&tab=2", f"{BASE}#/tab=2"),
    ],
)
def test_url_is_normalized_and_redacted(url, expected):
    assert redact_url(url) == expected


@pytest.mark.parametrize(
    "suffix",
    [
        *("", "/", "?id=4", "?code=JP", "?state=open", "?b=2&a=1&b=1", "?sid=1234", "?key=C"),
        *("?q=token", "?q=a%20b+c", "?sp=2&policy=privacy", "?author=aoi", "?tokenizer=bpe"),
        *("/E=mc2", "/Python_(language)", "/@aoi", ";v=2", "#/route?tab=2", "#!/route", "?"),
    ],
)
def test_harmless_url_parts_are_kept(suffix):
    assert redact_url(BASE + suffix) == BASE + suffix


def test_anchor_is_kept_only_without_credentials():
    assert redact_url(f"{BASE}#section", is_listed=True) == f"{BASE}#section"
    assert redact_url(f"{BASE}#a=1&id_token=SECRET", is_listed=True) == BASE


@st.composite
def generate_credential_urls(draw):
    def encode_character(character):
        character = draw(st.sampled_from([character.lower(), character.upper()]))
        return draw(st.sampled_from([character, character, f"%{ord(character):02x}"]))

    name = "".join(map(encode_character, draw(st.sampled_from(CREDENTIAL_NAMES))))
    prefix = draw(st.sampled_from(["?", "?id=4&", ";", "#", "#a=1&", "#/r?", "#!r?a=1&", "#/r#"]))
    return f"{BASE}{prefix}{name}=SECRET{draw(st.sampled_from(['', '&b=2', '#c']))}"


@seed(1)
@given(generate_credential_urls(), st.booleans())
def test_credential_is_removed_in_any_encoding_and_position(url, is_listed):
    redacted = redact_url(url, is_listed)
    assert redacted.startswith(BASE) and "SECRET" not in redacted
    assert redact_url(redacted, is_listed) == redacted
    for title in (f"See {url} now", url.removeprefix("https://")):
        assert "SECRET" not in redact_title(title)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        (f"Report {BASE}?id=4&token=SECRET (draft)", f"Report {BASE}?id=4 (draft)"),
        ("https://aoi:SECRET@a.example/doc", BASE),
        (f"{BASE}?to\x00ken=SECRET", BASE),
        ("C# key=value: why? and/or E=mc2", "C# key=value: why? and/or E=mc2"),
        ("\x1b[2J Two\n lines", "Two lines"),
        ("a" * 165_000, "a" * MAX_TITLE_LENGTH),
        ("a" * 960 + f" {BASE}?code=SECRET&state=1", "a" * 960 + f" {BASE}"),
    ],
    ids=range(7),
)
def test_title_is_normalized_and_redacted(title, expected):
    assert redact_title(title) == expected


@pytest.mark.parametrize("suffix", ["&.other.example/", ";@other.example/", "&語"])
def test_path_redaction_never_changes_host(suffix):
    redacted = redact_url(f"https://a.example/token=SECRET{suffix}")
    assert redacted.startswith("https://a.example/") and "SECRET" not in redacted
