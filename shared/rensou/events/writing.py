"""Conversion of validated events back to the JSON form that ingest accepts."""

from rensou.events.validated import Event
from rensou.formats import FORMAT

_OPTIONAL_FIELDS = ("user", "url", "host", "tags", "title", "text", "html", "words")


def convert_to_wire_fields(event: Event) -> dict[str, object]:
    fields: dict[str, object] = {"type": event.type}
    fields |= {name: value for name in _OPTIONAL_FIELDS if (value := getattr(event, name))}
    if event.html_title and not event.title:
        fields["title"] = event.html_title
    if event.type == "unbookmark" and not event.url:
        fields["page_hash"] = event.page.to_bytes(8, signed=True).hex()
        if event.private:
            fields["was_private"] = True
    elif event.private is not None:
        fields["private"] = event.private
    if event.type in ("bookmark", "text"):
        fields["arrival_stamp"] = event.arrival
    return fields | {"time": event.time, "format": FORMAT}
