"""The log: a line for each event, on stderr. What is passed as `extra` becomes fields."""

import asyncio
import logging
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from kernelwright.service.settings import Settings

request_fields: ContextVar[dict[str, str]] = ContextVar("request_fields", default={})  # noqa: B039  Never changed.
"""The ids that every line carries while a request is in hand."""

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_ENCODER = msgspec.json.Encoder(enc_hook=str)


def _json_line(level: str, message: str, fields: Mapping[str, object]) -> str:
    return _ENCODER.encode({"time": datetime.now(UTC), "level": level, "message": message, **fields}).decode()


def _text_line(level: str, message: str, fields: Mapping[str, object]) -> str:
    pairs = [f"{name}={_ENCODER.encode(value).decode()}" for name, value in fields.items() if name != "traceback"]
    line = " ".join([time.strftime("%H:%M:%S"), level.upper(), message, *pairs])
    return f"{line}\n{fields['traceback']}" if "traceback" in fields else line


_LINES = {"json": _json_line, "text": _text_line}


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._line = _LINES[settings.log_format]

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _NOT_EXTRA}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return self._line(record.levelname.lower(), record.getMessage(), fields | request_fields.get())


class RequestLog:
    """Writes once a turn of the event loop, and not through `logging`, where a line costs as much as a prediction."""

    def __init__(self, settings: Settings) -> None:
        self._line = _LINES[settings.log_format]
        self._lowest = logging.getLevelNamesMapping()[settings.log_level.upper()]
        self._waiting: list[str] = []

    def add(self, fault: bool, fields: Mapping[str, object]) -> None:
        if (logging.WARNING if fault else logging.INFO) >= self._lowest:
            if not self._waiting:
                asyncio.get_running_loop().call_soon(self._write)
            self._waiting.append(self._line("warning" if fault else "info", "request", fields))

    def _write(self) -> None:
        lines, self._waiting = self._waiting, []
        # A write of up to 4 kB to a pipe is never mixed with another process's. A full disk must not stop requests.
        with suppress(OSError):
            for start in range(0, len(lines), 8):
                sys.stderr.write("\n".join(lines[start : start + 8]) + "\n")


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("uvicorn", "kernelwright"):
        logging.getLogger(name).setLevel(settings.log_level.upper())
