"""Derives a bookmark's tags from the labels and folders of its row."""

from collections.abc import Iterable

from rensou.errors import InvalidError
from rensou.importers.base import Row
from rensou.importers.source import Source
from rensou.names import parse_tag

_IGNORED_TAGS = frozenset({"", "linkding:bookmarks.archived", "system:unfiled"})

# Folders created by a browser or a service, which do not describe a page. Some formats flag such
# folders; these names cover the formats that do not.
_ROOT_FOLDERS = """
bookmarks, bookmarks bar, bookmarks menu, bookmarks toolbar, bookmark menu, other bookmarks,
mobile bookmarks, unsorted bookmarks, personal toolbar, favorites, favourites, favorites bar,
favourites bar, other favorites, reading list, tab group favorites, imported, imported from chrome,
imported from firefox, imported from safari, imported from ie,
unread, archive, archived, read archive, starred, unsorted, unlabeled, uncategorized,
favoris, signets, menu signets, barre de favoris, barre des favoris, autres favoris,
barre personnelle, menu des marque-pages, autres marque-pages, liste de lecture,
favoriten, favoritenleiste, lesezeichen, lesezeichenleiste, lesezeichen-symbolleiste,
lesezeichenmenü, lesezeichen-menü, weitere lesezeichen, leseliste,
favoritos, marcadores, barra de marcadores, barra de favoritos, otros marcadores,
preferiti, barra dei preferiti, панель закладок, другие закладки, 书签栏, 其他书签, 收藏夹栏,
ブックマーク, ブックマーク バー, ブックマークバー, ブックマークツールバー, ブックマークメニュー,
その他のブックマーク, 他のブックマーク, モバイルのブックマーク, お気に入り, お気に入りバー,
お気に入り バー, リーディングリスト
"""
_IGNORED_FOLDERS = _IGNORED_TAGS | {parse_tag(name) for name in _ROOT_FOLDERS.split(",")}


def detect_tag_separator(rows: Iterable[Row]) -> str | None:
    """Return the first of `,`, `|` and `;` that occurs in a tag field, or `None` for whitespace."""
    fields = "".join({row.tags for row in rows if isinstance(row.tags, str)})
    return next((separator for separator in ",|;" if separator in fields), None)


def build_tags(row: Row, separator: str | None, source: Source) -> tuple[str, ...]:
    """Return the tags and then the folders of `row`, normalised as the server normalises them."""
    labels = row.tags.split(separator) if isinstance(row.tags, str) else row.tags
    tags: dict[str, None] = {}
    for names, ignored_names in ((labels, _IGNORED_TAGS), (row.folders, _IGNORED_FOLDERS)):
        for name in names:
            try:
                # Normalisation can lengthen a tag beyond the limit, so validate its result too.
                if (tag := parse_tag(parse_tag(name))) not in ignored_names:
                    tags[tag] = None
            except InvalidError:
                source.warnings["overlong tag left out"] += 1
    return tuple(tags)
