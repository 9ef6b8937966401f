"""Decodes JSON request bodies. Subprocesses import this module, so it must not import FastAPI."""

import msgspec

from rensou.errors import InvalidError
from rensou.events.parsing import format_validation_error
from rensou.json_depth import check_json_depth


def decode_json[T](body: bytes, body_type: type[T]) -> T:
    """Return `body` as a `body_type`, or raise an `InvalidError` that names the invalid field."""
    check_json_depth(body, "body")
    try:
        return msgspec.json.decode(body, type=body_type)
    except msgspec.ValidationError as error:
        raise InvalidError(format_validation_error(error, "body")) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidError(f"body: not valid JSON in UTF-8 ({error})") from None
