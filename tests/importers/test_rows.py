"""Tests of the rules for URLs, tags, users, times and privacy, which all formats share."""

import pytest

from rensou.errors import InvalidError

URL = "https://example.com/a"


def make_html(*entries):
    return f"<!DOCTYPE NETSCAPE-Bookmark-file-1>\n<DL><p>\n{''.join(entries)}</DL><p>\n"


def make_link(url=URL, **attributes):
    attribute_text = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f'<DT><A HREF="{url}"{attribute_text}>Title</A>\n'


def make_folder(name, *entries):
    return f"<DT><H3>{name}</H3>\n<DL><p>\n{''.join(entries)}</DL><p>\n"


def get_column(result, name):
    return [event.get(name) for event in result[0]]


@pytest.mark.parametrize(
    ("urls", "page_count"),
    [
        (
            "https://example.com http://example.com/ HTTPS://Example.COM:443/ https://www.example.com/",
            1,
        ),
        (f"{URL} {URL}/ {URL}#part {URL}?utm_source=feed&fbclid=1", 1),
        (f"{URL}?a=1&b=2 {URL}?b=2&a=1", 1),
        ("https://例え.example/日本 https://xn--r8jz45g.example/%E6%97%A5%E6%9C%AC", 1),
        (f"{URL}.php?/posts/12-x {URL}.php?/posts/13-y {URL}.php", 3),
        (f"{URL}?v=a {URL}?v=A", 2),
        (f"{URL}/#/inbox {URL}/#/settings {URL}/#!/about", 3),
    ],
)
def test_url_variants_merge_into_one_page(import_files, urls, page_count):
    events, summary = import_files(make_html(*map(make_link, urls.split())))
    assert (len(events), summary.merged) == (page_count, len(urls.split()) - page_count)


def test_url_password_is_removed(import_files):
    assert get_column(
        import_files(make_html(make_link("https://name:secret@example.com/a"))), "url"
    ) == [URL]


def test_non_http_urls_are_skipped_and_counted(import_files):
    urls = ["javascript:go()", "place:type=6", "file:///a", "chrome://flags", "?note", "/a", ""]
    result = import_files(make_html(*map(make_link, urls), make_link("http://localhost/wiki")))
    assert get_column(result, "url") == ["http://localhost/wiki"]
    assert result[1].skipped == {
        "url: only http and https pages are accepted": 4,
        "url: not an absolute URL": 2,
        "url: missing": 1,
    }


@pytest.mark.parametrize(
    ("field", "tags"),
    [
        ("USA,usa, ｕｓａ ", ["usa"]),
        ("cote,côte", ["cote", "côte"]),
        (
            "home office,c++,ci/cd,分散システム,🍜",
            ["home office", "c++", "ci/cd", "分散システム", "🍜"],
        ),
        ("tea,linkding:bookmarks.archived", ["tea"]),
        ("tea .hidden", ["tea", ".hidden"]),
        ("red green", ["red", "green"]),
        ("archive", ["archive"]),
    ],
)
def test_tag_field_is_split_and_normalized(import_files, field, tags):
    assert get_column(import_files(make_html(make_link(TAGS=field))), "tags") == [tags]
    assert get_column(import_files(f'url,tags\n{URL},"{field}"\n'), "tags") == [tags]


def test_comma_anywhere_in_file_makes_spaces_part_of_tags(import_files):
    result = import_files(make_html(make_link(TAGS="red green"), make_link(f"{URL}2", TAGS="a,b")))
    assert get_column(result, "tags") == [["red green"], ["a", "b"]]


@pytest.mark.parametrize("root", ["Bookmarks bar", "Favoris", "Unread", "Archive", "お気に入り"])
def test_ancestor_folders_except_root_and_status_become_tags(import_files, root):
    result = import_files(
        make_html(
            make_folder(
                root, make_folder("Dev", make_folder("CI/CD", make_link())), make_link(f"{URL}2")
            )
        )
    )
    assert get_column(result, "tags") == [["dev", "ci/cd"], []]


def test_url_in_two_folders_merges_tags_and_notes(import_files):
    early, late = make_link(ADD_DATE=1_500_000_000), make_link(f"{URL}/", ADD_DATE=1_600_000_000)
    result = import_files(
        make_html(make_folder("A", late, "<DD>One"), make_folder("B", early, "<DD>Two"))
    )
    [event] = result[0]
    assert (event["tags"], event["time"], event["text"]) == (["a", "b"], 1.6e9, "One\nTwo")


@pytest.mark.parametrize("flags", [(1, 0), (0, 1), (1, ""), ("", 0), ("maybe", 0)])
def test_page_private_in_any_file_stays_private(import_files, flags):
    assert get_column(
        import_files(*(make_html(make_link(PRIVATE=flag)) for flag in flags)), "private"
    ) == [True]


@pytest.mark.parametrize(
    ("name", "public", "private"),
    [("private", "FALSE", "TRUE"), ("Is Public", "yes", "no"), ("visibility", "public", "private")],
)
def test_privacy_columns_set_private_flag(import_files, name, public, private):
    result = import_files(
        f"url,{name}\n{URL}1,{public}\n{URL}2,{private}\n{URL}3,?\n{URL}4,\n", public=True
    )
    assert get_column(result, "private") == [False, True, True, False]
    assert result[1].warnings == {"unreadable privacy mark, kept private": 1}


def test_user_names_stay_distinct(import_files):
    users = ["a:b", "a/b", "{x}", "佐藤", "a", "42"]
    rows = "".join(f"{user}\t{URL}\n" for user in [*users, ""])
    assert get_column(import_files(f"user\turl\n{rows}"), "user") == [*users, "me"]
    assert import_files(f"user\turl\n{rows}", user="")[1].skipped == {"user: must not be empty": 1}
    assert get_column(import_files(f'[{{"user": 42, "url": "{URL}"}}]'), "user") == ["42"]


def test_file_without_users_requires_user_option(import_files):
    with pytest.raises(InvalidError, match="--user"):
        import_files(make_html(make_link()), user="")


def test_table_with_type_column_is_applied_as_log(import_files):
    result = import_files(
        f"""type,url,tags,time,private
        bookmark,{URL}1,new,1600000000,
        bookmark,{URL}1,old,1500000000,no
        bookmark,{URL}2,gone,1500000000,no
        unbookmark,{URL}2,,1500000000,
        View,{URL}1,,1500000000,
        page,{URL}3,,,
        forget,{URL}4,,,
        """
    )
    assert get_column(result, "type") == ["bookmark", "unbookmark", "view", "page"]
    assert (result[0][0]["tags"], result[0][0]["private"]) == (["new"], False)
    assert get_column(result, "user") == ["me", "me", "me", None]
    assert sum(result[1].skipped.values()) == 1


@pytest.mark.parametrize(
    "date",
    [
        "1500000000",
        "1500000000000",
        "1500000000000000",
        "1500000000.0",
        "42930.111111",
        "2017-07-14T11:40:00+09:00",
        "2017/7/14 2:40",
        "2017年7月14日 11:40 JST",
        "20170714024000",
        "14.07.2017 02:40",
        "7/14/17 2:40 AM",
        "14/Jul/2017:05:40:00 +0300",
        "Fri Jul 14 2017 11:40:00 GMT+0900",
        "July 14, 2017 2:40 am",
    ],
)
def test_date_formats_give_same_timestamp(import_files, date):
    assert get_column(import_files(make_html(make_link(ADD_DATE=date))), "time") == [1_500_000_000]


@pytest.mark.parametrize(
    "date",
    [
        "soon",
        "2017",
        "1.5E+09",
        "July 14",
        "2017-02-30",
        "14 Jul 2017 2:40 XYZ",
        "nan",
        "-1",
    ],
)
def test_invalid_date_gives_warning_and_undated_bookmark(import_files, date):
    result = import_files(make_html(make_link(ADD_DATE=date)))
    assert get_column(result, "time") == [0]
    assert result[1].warnings == {"unreadable date, imported as undated": 1}


def test_missing_and_future_dates_are_imported_as_undated(import_files):
    result = import_files(make_html(make_link(), make_link(f"{URL}2", ADD_DATE="2999-01-01")))
    assert get_column(result, "time") == [0, 0]
    assert result[1].warnings == {"date in the future, imported as undated": 1}


def test_ambiguous_date_order_is_never_guessed(import_files):
    table = f"url,date\n{URL},01/02/2024\n"
    february, january = 1_706_745_600, 1_704_153_600
    with pytest.raises(InvalidError, match=r"'01/02/2024'.*--date-order"):
        import_files(table)
    assert get_column(import_files(table, date_order="dmy"), "time") == [february]
    assert get_column(import_files(f"{table}{URL}2,01/13/2024\n"), "time")[0] == january
    with pytest.raises(InvalidError, match="some dates"):
        import_files(f"{table}{URL}2,01/13/2024\n{URL}3,13/01/2024\n")


@pytest.mark.parametrize(
    "table",
    [
        f"url;title;tags\n{URL};Tea, green;a,b\n",
        f'sep=,\n"My links",,\n\nTitle , ＵＲＬ ,TAGS,\n"Tea, green", {URL} ,"a, b",\n,,,\n',
        f'URL\tTitle\tTags\n{URL}\t"Tea," green\ta|b\nurl\ttitle\ttags\n',
        f'url,title,tags,notes\n{URL},"Tea,\ngreen",a;b\n',
    ],
)
def test_table_layouts_give_same_event(import_files, table):
    [event], summary = import_files(table)
    assert (event["url"], event["title"], event["tags"]) == (URL, "Tea, green", ["a", "b"])
    assert not summary.skipped


def test_unknown_column_gives_warning(import_files):
    assert import_files(f"url,Topics\n{URL},tea\n")[1].warnings == {"column 'Topics' not used": 1}


def test_markup_and_formulas_are_kept_as_text(import_files):
    [event], _ = import_files(f"url,title,tag\n{URL},<b>[red]x</b>,=1 + 1\n")
    assert (event["title"], event["tags"]) == ("<b>[red]x</b>", ["=1 + 1"])


def test_values_over_event_limits_are_truncated_with_warnings(import_files):
    tags = ",".join(["x" * 257, *map(str, range(300))])
    [event], summary = import_files(f'url,tags,text\n{URL},"{tags}",{"y" * 1_000_001}\n')
    assert (len(event["tags"]), len(event["text"]), len(summary.warnings)) == (200, 1_000_000, 3)
