"""JSON as text: its size and depth are known before any of it becomes Python objects."""

import re

import msgspec
from msgspec import Raw

from kernelwright.core.errors import InputError, quoted
from kernelwright.service.errors import Malformed
from kernelwright.service.settings import Settings
from kernelwright.service.tables.json_shape import check_shape

_BOM = b"\xef\xbb\xbf"
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*[\[\]{"\d-])')
_HEADING = re.compile(rb"(?:\xef\xbb\xbf)?(?:\[[^\[\]{\n]{0,200}\]|\{[^{}:\n]{0,200}\})\s*\S")
"""The first cell of a CSV file, such as `[1] length` or `{id}`: it closes, and the text goes on."""
_SMALL = 2**20
"""Bytes that cannot cost much memory, whatever they hold."""

FIELDS = msgspec.json.Decoder(dict[str, Raw])


def looks_like_json(body: bytes) -> bool:
    return _OPENING.match(body) is not None and _HEADING.match(body) is None


def split_fields(body: bytes, settings: Settings, flat_tables: bool = False) -> dict[str, Raw]:
    """The fields of a JSON object, each still as text. With `flat_tables`, one list may hold a whole table."""
    body = body.removeprefix(_BOM)
    if len(body) > _SMALL or body.count(b"[") + body.count(b"{") > settings.max_nesting:
        check_shape(body, settings, flat_tables, depth_only=len(body) <= _SMALL)
    try:
        if not body.isascii():
            body.decode()  # msgspec looks at the encoding only of the strings that it builds.
        return FIELDS.decode(body)
    except UnicodeDecodeError as error:
        raise Malformed(f"The body is not UTF-8, as JSON must be: see byte {error.start}.") from None
    except msgspec.ValidationError:
        raise InputError('The body must be a JSON object, such as {"data": {"x": [1, 2]}}.') from None
    except msgspec.DecodeError as error:
        raise Malformed(_explain(body, str(error))) from None


def _explain(body: bytes, complaint: str) -> str:
    if not body.strip():
        return "The body is empty: send a JSON object."
    if (found := re.search(r"\(byte (\d+)\)", complaint)) is None:
        return f"The body is not valid JSON: {complaint.lower()}. Check that each bracket and quote is closed."
    at = int(found[1])
    line, column = body.count(b"\n", 0, at) + 1, at - body.rfind(b"\n", 0, at)
    place = f"line {line}, column {column}"
    if word := re.match(rb"NaN|nan|Infinity|Inf|inf|NA\b", body[at : at + 8]):
        name_end = body.rfind(b'":', 0, at)
        name = body[body.rfind(b'"', 0, name_end) + 1 : name_end].decode(errors="replace")
        within = f"{quoted(name)} holds" if name_end >= 0 else "The body holds"
        return f"{within} {word[0].decode()} at {place}. JSON has finite numbers only: write null for a missing value."
    nearby = quoted(body[max(0, at - 20) : at + 20].decode(errors="replace"))
    reason = complaint[: found.start()].removeprefix("JSON is malformed: ").strip()
    return f"The body is not valid JSON: {reason} at {place}, near {nearby}."
