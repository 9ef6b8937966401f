"""`rensou forget`."""

from typing import Annotated

import typer

from rensou.client import Client
from rensou.errors import RensouError
from rensou_services.terminal import replace_control_characters


def forget_user(
    user: Annotated[str, typer.Argument(help="The user's name (case-sensitive).")],
) -> None:
    """Erase a user, revoke their tokens, and wait until no query can read their data."""
    with Client() as client:
        client.settle()
        record_count = sum(chunk.count(b"\n") for chunk in client.export(user))
        if rejected := client.send([{"type": "forget", "user": user}], wait=True).rejected:
            raise RensouError(rejected[0].error)
    print(replace_control_characters(f"Forgot {user!r}, who had {record_count:,} stored events"))
