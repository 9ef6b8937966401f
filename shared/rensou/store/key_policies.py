"""The policies that `backup` and `forget` apply to Redis keys. Every key must declare them."""

import inspect
from collections.abc import Callable
from enum import Enum, auto
from typing import ClassVar, NamedTuple


class OnBackup(Enum):
    CONVERT = auto()
    """The content is saved as records, tombstones or dead letters, independent of partitioning."""
    COPY = auto()
    """The key is a hash that is saved and restored field by field.

    Backups store the name of the key's method, so that method must never be renamed.
    """
    SKIP = auto()
    """The key is derived from other data, or describes only running processes."""


class OnForget(Enum):
    DELETE = auto()
    """The key belongs to one user, and the worker deletes it."""
    UPDATE = auto()
    """The key's writer removes the user's data from it."""
    EXPIRE = auto()
    """The key contains user data only until that data has been consumed."""
    KEEP = auto()
    """The key contains no user data."""


class KeyPolicy(NamedTuple):
    on_backup: OnBackup
    on_forget: OnForget
    parameters: tuple[str, ...]


USER_KEY_PARAMETERS = ("partition", "owner")


def declare_key[F: Callable[..., str]](
    on_backup: OnBackup, on_forget: OnForget
) -> Callable[[F], F]:
    """Attach the policies to a method that returns a key name.

    `backup` and `forget` call such methods generically, so a key to copy or to delete must have
    parameters that they can supply.
    """

    def attach_policy(method: F) -> F:
        parameters = tuple(inspect.signature(method).parameters)[1:]
        is_user_key = parameters == USER_KEY_PARAMETERS
        if on_forget is OnForget.DELETE and not is_user_key:
            raise TypeError(f"{method.__name__}: OnForget.DELETE needs (partition, owner)")
        if on_forget is OnForget.KEEP and "owner" in parameters:
            raise TypeError(f"{method.__name__}: a key with an owner cannot be OnForget.KEEP")
        if on_backup is OnBackup.COPY and parameters and not is_user_key:
            raise TypeError(f"{method.__name__}: OnBackup.COPY needs () or (partition, owner)")
        vars(method)["policy"] = KeyPolicy(on_backup, on_forget, parameters)
        return method

    return attach_policy


class DeclaredKeys:
    """A class whose public methods must all be marked with `declare_key`."""

    policies: ClassVar[dict[str, KeyPolicy]]
    """The policy of each key, by method name."""

    def __init_subclass__(cls) -> None:
        members = {name: member for name, member in vars(cls).items() if not name.startswith("_")}
        if undeclared_names := [
            name for name, member in members.items() if not hasattr(member, "policy")
        ]:
            raise TypeError(f"{', '.join(undeclared_names)}: mark each key with @declare_key")
        cls.policies = {name: member.policy for name, member in members.items()}

    def list_names_to_copy(self, per_user: bool) -> list[str]:
        """Return the names of the `OnBackup.COPY` methods: of per-user keys, or of global keys."""
        return [
            name
            for name, policy in self.policies.items()
            if policy.on_backup is OnBackup.COPY and bool(policy.parameters) == per_user
        ]

    def list_keys_to_delete(self, partition: int, owner: str) -> list[str]:
        """Return the keys of `owner` that are declared with `OnForget.DELETE`."""
        return [
            getattr(self, name)(partition, owner)
            for name, policy in self.policies.items()
            if policy.on_forget is OnForget.DELETE
        ]
