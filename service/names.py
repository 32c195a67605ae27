"""The names of models and aliases, and references to a version."""

import re
from dataclasses import dataclass

from kernelwright.core.errors import InputError, quoted

NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
ALIAS = r"[A-Za-z][A-Za-z0-9._-]{0,99}"
NUMBER = r"[0-9]{1,9}"
_RULE = "up to 100 letters, digits, '.', '_' and '-'"


def model_name(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise InputError(f"{quoted(text)} cannot name a model: use {_RULE}, starting with a letter or a digit.")
    return text


def alias_name(text: str) -> str:
    if not re.fullmatch(ALIAS, text):
        raise InputError(f"{quoted(text)} cannot name an alias: use {_RULE}, starting with a letter.")
    return text


@dataclass(frozen=True)
class Ref:
    """`ozone` (the newest version), `ozone@3` or `ozone@production`."""

    name: str
    number: int | None = None
    alias: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Ref":
        name, at, which = text.partition("@")
        if not at:
            return cls(model_name(name))
        if re.fullmatch(NUMBER, which):
            return cls(model_name(name), number=int(which))
        if re.fullmatch(ALIAS, which):
            return cls(model_name(name), alias=which)
        raise InputError(
            f"{quoted(which)} is neither a version number nor an alias: write ozone@3 or ozone@production."
        )
