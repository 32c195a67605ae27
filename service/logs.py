"""The log: a line for each event, on stderr. What is passed as `extra` becomes fields."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from kernelwright.service.settings import Settings

request_fields: ContextVar[dict[str, str]] = ContextVar("request_fields", default={})  # noqa: B039  Never changed.
"""The ids that every line carries while a request is in hand."""

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_ENCODER = msgspec.json.Encoder(enc_hook=str)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _NOT_EXTRA} | request_fields.get()


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _ENCODER.encode(line).decode()


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={_ENCODER.encode(value).decode()}" for name, value in _fields(record).items())
        return " ".join([self.formatTime(record, "%H:%M:%S"), record.levelname, record.message, *fields])


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    # No line shows these, and finding them would cost a tenth of a small prediction.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    for name in ("uvicorn", "kernelwright"):
        logging.getLogger(name).setLevel(settings.log_level.upper())
