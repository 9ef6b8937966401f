"""Builds rows from named fields: table columns, JSON object keys or HTML attributes."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from rensou.importers.base import Row
from rensou.importers.source import Source

# The normalised aliases of each canonical field name, in order of precedence.
_FIELD_ALIASES = {
    "url": "url href uri link pageurl address",
    "user": "user username userid",
    "type": "type event eventtype",
    "title": "title pagetitle name",
    "tags": "tags labels keywords",
    "tag": "tag label",
    "folder": "folder collection",
    "time": "time timestamp created createdat timeadded adddate dateadded datetime date added",
    "visited": "visittime visitedat visitdate visited lastvisittime lastvisitdate lastvisited",
    "private": "private isprivate",
    "shared": "shared public ispublic",
    "visibility": "visibility privacy",
}
_NOTE_FIELDS = (
    "text",
    "note",
    "notes",
    "comment",
    "description",
    "extended",
    "excerpt",
    "selection",
)
_TRUE_VALUES = frozenset({"1", "1.0", "true", "t", "yes", "y", "on"})
_FALSE_VALUES = frozenset({"0", "0.0", "false", "f", "no", "n", "off"})


@lru_cache(maxsize=256)
def map_field_indexes(names: tuple[str, ...]) -> dict[str, int]:
    """Map the canonical name of each known field to its index in `names`.

    Letter case, character width and punctuation are ignored.
    """
    normalized_names = [normalize_field_name(name) for name in names]
    indexes = {
        note: normalized_names.index(note) for note in _NOTE_FIELDS if note in normalized_names
    }
    for canonical_name, aliases in _FIELD_ALIASES.items():
        if name := next((alias for alias in aliases.split() if alias in normalized_names), None):
            indexes[canonical_name] = normalized_names.index(name)
    return indexes


def normalize_field_name(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name[:100]).lower())


def build_row_from_record(record: Mapping[str, str], source: Source) -> Row:
    values = list(record.values())
    return build_row(
        {name: values[i] for name, i in map_field_indexes(tuple(record)).items()}, source
    )


def build_row(fields: Mapping[str, str], source: Source) -> Row:
    """Build a row from `fields`, whose keys are the canonical names from `map_field_indexes`."""
    event_type = fields.get("type", "").strip().lower()
    folder = fields.get("folder", "")
    return Row(
        url=fields.get("url", ""),
        type=event_type or ("view" if "visited" in fields and "time" not in fields else "bookmark"),
        title=fields.get("title", ""),
        text="\n".join(
            filter(None, (fields[name].strip() for name in _NOTE_FIELDS if name in fields))
        ),
        time=fields.get("visited") or fields.get("time", ""),
        tags=(fields["tag"],) if "tag" in fields else _parse_tags(fields.get("tags", "")),
        # Raindrop writes a folder path. Instapaper, identified by `selection`, has flat folders.
        folders=(folder,) if "selection" in fields else tuple(filter(None, folder.split("/"))),
        private=_parse_privacy(fields, source),
        user=fields.get("user", "").strip(),
        replaces_tags=bool(event_type),
    )


def _parse_tags(field: str) -> str | tuple[str, ...]:
    if field.startswith("["):
        try:
            return tuple(map(str, msgspec.json.decode(field, type=list[str | int])))
        except msgspec.MsgspecError, UnicodeError:
            pass
    return field


def _parse_privacy(fields: Mapping[str, str], source: Source) -> bool | None:
    """Return the privacy flag, or `None` if absent. Conflicting or invalid flags mean private."""
    private = None
    for name, public_values in (
        ("private", _FALSE_VALUES),
        ("shared", _TRUE_VALUES),
        ("visibility", frozenset[str]()),
    ):
        if flag := fields.get(name, "").strip().lower():
            if (
                flag not in _TRUE_VALUES
                and flag not in _FALSE_VALUES
                and flag not in ("private", "public")
            ):
                source.warnings["unreadable privacy mark, kept private"] += 1
            private = private or not (flag in public_values or flag == "public")
    return private
