"""Turns pydantic's errors, of which a union gives one for each of its members, into one line for each field."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import get_args, get_type_hints

from pydantic_core import ErrorDetails

from kernelwright.core.errors import InputError, listed, quoted, unknown_name
from kernelwright.core.report import Kind

Location = tuple[int | str, ...]
_MOST_ERRORS = 5
_UNKNOWN = ("unexpected_keyword_argument", "extra_forbidden")
_SHAPES = {
    "float_type": "a number",
    "int_type": "a whole number",
    "string_type": "text",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "dataclass_type": "an object",
}
_EXAMPLES = {
    "estimator": '{"kind": "kernel_ridge"}',
    "cv": '{"scheme": "kfold", "folds": 5}',
    "interval": '{"kind": "confidence"}',
    "weights": "the name of a column",
}


@dataclass(frozen=True)
class FieldError:
    field: str
    detail: str


class InvalidFields(InputError):
    def __init__(self, errors: list[FieldError]) -> None:
        self.errors = errors[:_MOST_ERRORS]
        super().__init__(" ".join(error.detail for error in self.errors))


@dataclass(frozen=True)
class _Finding:
    path: Location
    errors: list[ErrorDetails]
    """Several are alternatives: the value is none of the things that it may be."""


def body_errors(errors: Sequence[ErrorDetails], document: object, schema: type) -> list[FieldError]:
    findings = _findings([(error["loc"], error) for error in errors], document, ())
    return [_explained(finding, schema) for finding in findings[:_MOST_ERRORS]]


def unknown_parameter(name: str, known: Sequence[str]) -> FieldError:
    if not known:
        return FieldError(name[:60], f"This route takes no query parameters: leave out {quoted(name)}.")
    return FieldError(name[:60], str(unknown_name("The query parameter", name, known)))


def parameter_errors(errors: Sequence[ErrorDetails], known: Sequence[str] = ()) -> list[FieldError]:
    """For the query, the path and the headers."""
    by_name: dict[str, FieldError] = {}
    for error in errors:
        name = next((str(part)[:60] for part in error["loc"] if part not in ("query", "path", "header")), "query")
        invalid = FieldError(name, f"{name}: {_message(error)}")
        by_name.setdefault(name, unknown_parameter(name, known) if error["type"] in _UNKNOWN else invalid)
    return list(by_name.values())


def _findings(errors: list[tuple[Location, ErrorDetails]], value: object, path: Location) -> list[_Finding]:
    """A location mixes the document's keys with the names of union members. The document tells them apart."""
    found = []
    inner: defaultdict[int | str, list[tuple[Location, ErrorDetails]]] = defaultdict(list)
    for location, error in errors:
        if not location:
            found.append(_Finding(path, [error]))
        elif len(location) == 1 and error["type"] == "missing":
            found.append(_Finding((*path, *location), [error]))
        else:
            inner[location[0]].append((location[1:], error))
    members = []
    for key, within in inner.items():
        if (isinstance(value, dict) and key in value) or (isinstance(value, list) and isinstance(key, int)):
            found += _findings(within, value[key], (*path, key))  # type: ignore[index]
        else:
            members.append(_findings(within, value, path))
    return found + _meant(members, path) if members else found


def _meant(members: list[list[_Finding]], path: Location) -> list[_Finding]:
    """The findings of the member that the value came closest to being."""
    every = [finding for member in members for finding in member]
    if all(finding.path == path for finding in every):
        return [_Finding(path, [error for finding in every for error in finding.errors])]
    return max(members, key=lambda member: (max(len(finding.path) for finding in member), -len(member)))


def _explained(finding: _Finding, schema: type) -> FieldError:
    field, error = _dotted(finding.path), finding.errors[0]
    kind, context = error["type"], error.get("ctx", {})
    if kind in _UNKNOWN:
        known = _field_names(schema).get(str(error["loc"][-2]) if len(error["loc"]) > 1 else "", [])
        within = f"{_dotted(finding.path[:-1])}: the" if len(finding.path) > 1 else "The"
        return FieldError(field, str(unknown_name(f"{within} field", str(finding.path[-1]), known)))
    if kind == "missing":
        return FieldError(field, f"{field} is required.")
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        kinds = get_args(Kind)
        detail = unknown_name(f"{field}.kind", context["tag"], kinds) if "tag" in context else None
        return FieldError(f"{field}.kind", str(detail or f"{field}.kind is required: one of {listed(kinds)}."))
    if kind in _SHAPES or kind == "literal_error":
        shapes = " or ".join(dict.fromkeys(_shape(error) for error in finding.errors))
        shapes += f", such as {_EXAMPLES[field]}" if field in _EXAMPLES else ""
        return FieldError(field, f"{field} must be {shapes}, not {_shown(error['input'])}.")
    message = _message(error)
    return FieldError(field, message if not field or message.startswith(field) else f"{field}: {message}")


def _shape(error: ErrorDetails) -> str:
    if error["type"] == "dataclass_type" and (name := str(error["loc"][-1])).endswith(("Grid", "Range")):
        return '{"grid": [...]}' if name.endswith("Grid") else '{"min", "max", "count"}'
    return _SHAPES.get(error["type"]) or str(error.get("ctx", {}).get("expected", "a finite number"))


def _message(error: ErrorDetails) -> str:
    return re.sub(r"^Value error, ", "", error["msg"])[:300].rstrip(".") + "."


def _shown(value: object) -> str:
    match value:
        case str():
            return f"the text {quoted(value)}"
        case list():
            return "a list"
        case dict():
            return "an object"
    return "null" if value is None else str(value).lower()[:30]


def _dotted(path: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in path).lstrip(".")


def _dataclasses(hint: object) -> Iterator[type]:
    if isinstance(hint, type) and is_dataclass(hint):
        yield hint
    for argument in get_args(hint):
        yield from _dataclasses(argument)


@cache
def _field_names(schema: type) -> dict[str, list[str]]:
    """The fields of each class in a schema, under whatever may stand for the class in an error's location."""
    own = [field.name for field in fields(schema)]
    names: dict[str, list[str]] = {}
    for name, hint in get_type_hints(schema).items():
        for nested in _dataclasses(hint):
            names |= _field_names(nested)
            names |= dict.fromkeys([name, nested.__name__, getattr(nested, "kind", name)], names[""])
    return names | {"": own}
