"""Logs on stderr: a JSON object a line, or plain text on a terminal. They hold no user ids and no secrets."""

import itertools
import logging
import os
import re
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from app.settings import Settings

SLOW_SECONDS = 1.0
OWN_PACKAGES = ("app", "engine", "models", "store", "training")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_is_request_id = re.compile(rb"[\w.:-]{1,64}").fullmatch

_request_id: ContextVar[bytes | None] = ContextVar("request_id", default=None)
_request_numbers = itertools.count(int.from_bytes(os.urandom(10)))
_requests = logging.getLogger("app.requests")


def configure_logging(settings: Settings) -> None:
    """Call once in each long-running process."""
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    # Libraries stay at warnings whatever the setting: their debug lines hold paths, rows and credentials.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(level)
    logging.getLogger("uvicorn.error").setLevel(max(level, logging.INFO))


def start_request(offered_id: bytes | None) -> bytes:
    """Tag this task's log lines with the caller's X-Request-ID if it is plain, else a new id. Returns it."""
    request_id = (
        offered_id if offered_id and _is_request_id(offered_id) else b"%020x" % next(_request_numbers)
    )
    _request_id.set(request_id)
    return request_id


def log_request(method: str, route: str, status: int, seconds: float) -> None:
    """Warn of a failed or slow request. The rest are debug lines, as are 503s, which come in floods."""
    is_notable = (status >= 500 or seconds >= SLOW_SECONDS) and status != 503
    level = logging.WARNING if is_notable else logging.DEBUG
    if _requests.isEnabledFor(level):
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 2)}
        _requests.log(level, "Request", extra=fields)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _encodable(record.getMessage()),
        }
        return orjson.dumps(line | _details(record), default=str).decode()


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        details = _details(record)
        stack = details.pop("stack", "")
        words = [f"{datetime.fromtimestamp(record.created):%H:%M:%S}", f"{record.levelname:<7}"]
        words += [record.getMessage(), *(f"{name}={value!r}" for name, value in details.items())]
        return f"{' '.join(words)}\n{stack}".rstrip()


def _details(record: logging.LogRecord) -> dict[str, object]:
    details = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
    if request_id := _request_id.get():
        details["request_id"] = request_id.decode()
    if record.exc_info and record.exc_info[0]:
        # An exception's message may quote a user's id, as a KeyError's does. Its type and place cannot.
        details["error"] = record.exc_info[0].__name__
        details["stack"] = "".join(traceback.format_tb(record.exc_info[2]))
    return details


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
