"""Arrival stamps: the order in which events reached the server, regardless of their `time`."""

import threading
import time

_lock = threading.Lock()
_next_stamp = 0


def reserve_arrival_stamps(count: int) -> range:
    """Return `count` stamps in Unix microseconds. They increase strictly within this process."""
    global _next_stamp
    with _lock:
        first_stamp = max(_next_stamp, time.time_ns() // 1000)
        _next_stamp = first_stamp + count
    return range(first_stamp, first_stamp + count)
