"""The summary of an import: the response of `POST /v1/import` and `rensou import --json`."""

from msgspec import Struct


class Summary(Struct):
    """The counts of an import. A page counts once per user, however many rows refer to it."""

    formats: list[str]
    users: int
    public: int
    """Public bookmarks."""
    private: int
    views: int
    other: int
    """Removals, dismissals and pages, from an export or a table with a `type` column."""
    feeds: list[dict[str, str]]
    """The `url` and `title` of each feed to subscribe to."""
    merged: int
    """Rows that were merged into another row for the same page."""
    skipped: dict[str, int]
    """The number of skipped rows, by reason."""
    warnings: dict[str, int]
    """The number of rows that were imported with a modification, by reason."""
    forgotten: list[str]
    """Users with rows that were skipped because of a later erasure."""
