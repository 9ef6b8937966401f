"""Functions that corrupt the append-only file of the private Redis."""

_UNFINISHED_TRANSACTION = b"*1\r\n$5\r\nMULTI\r\n*1\r\n$8\r\nFLUSHALL\r\n"

TORN_TAILS = {
    "zeros": bytes(4096),
    "partial command": b"*3\r\n$3\r\nSET\r\n$4\r\ntorn\r\n",
    "value that ends in zeros": b"*3\r\n$3\r\nSET\r\n$4\r\ntorn\r\n$9\r\nva" + bytes(9),
    "unfinished transaction": _UNFINISHED_TRANSACTION,
    "unfinished transaction and zeros": _UNFINISHED_TRANSACTION + bytes(512),
    "stale block": bytes(range(255, 0, -1)) + b"\r\n",
}


def find_active_file(redis_directory):
    files = (redis_directory / "appendonlydir").glob("appendonly.aof.*.incr.aof")
    return max(files, key=lambda path: int(path.name.split(".")[2]))


def append_tail(redis_directory, tail):
    """Append `tail` to the active append-only file. Redis must be stopped or suspended."""
    with find_active_file(redis_directory).open("ab") as file:
        file.write(tail)
