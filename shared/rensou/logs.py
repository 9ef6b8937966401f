"""Logging as JSON lines on standard error. Messages never contain keys, tokens or page text."""

import json
import logging
import sys
import threading
import traceback
from typing import Any

from rensou.times import format_time


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            # After the first line, asyncio prints a failed task with its exception's message.
            "message": record.getMessage().strip().partition("\n")[0],
        }
        if record.exc_info and record.exc_info[0]:
            # An exception's own message may quote what a user sent.
            line["error"] = record.exc_info[0].__name__
            line["traceback"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps(line, ensure_ascii=False)


def _log_uncaught_exception(*exc_info: Any) -> None:
    logging.getLogger(__name__).critical("uncaught exception", exc_info=exc_info)


def set_up_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    # Below ERROR, libraries log URLs and payloads.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught_exception
    threading.excepthook = lambda hook_arguments: _log_uncaught_exception(*hook_arguments[:3])
    for name in ("rensou", "rensou_services"):
        logging.getLogger(name).setLevel(level.upper())
    # An outage is logged once, by the service that encounters it.
    for name in ("kafka", "trafilatura"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
