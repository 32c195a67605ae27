"""The `kernelwright` command."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.footprint import uncollected
from kernelwright.service.logs import start_logging
from kernelwright.service.settings import Settings, variable


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def _spellings(setting: str) -> str:
    return f"{_flag(setting)} or {variable(setting)}" if Settings.model_fields[setting].repr else variable(setting)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("kernelwright", description="Kernel regression as a service.")
    parser.add_argument("--version", action="version", version=version("kernelwright"))
    commands = parser.add_subparsers(required=True)

    def add(name: str, run: Callable[..., None], purpose: str) -> argparse.ArgumentParser:
        secrets = ", ".join(variable(name) for name, field in Settings.model_fields.items() if not field.repr)
        epilog = f"Each flag is also a variable, such as {variable('port')}. Secrets are variables only: {secrets}."
        command = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, argument_default=argparse.SUPPRESS
        )
        command.set_defaults(run=run)
        for setting, field in Settings.model_fields.items():
            if field.annotation is bool:
                command.add_argument(_flag(setting), action="store_true", help=field.description)
            elif field.repr:  # Anyone on the machine can read a command line, so secrets have no flag.
                command.add_argument(_flag(setting), metavar="VALUE", help=field.description)
        return command

    add("serve", _serve, "run the server")
    add("worker", _work, "run fits from the queue, without serving")
    add("backup", _backup, "take a consistent copy of the store, even while serving").add_argument("folder", type=Path)
    add("restore", _restore, "put a backup in the place of the store").add_argument("folder", type=Path)
    add("copy", _copy, "copy the data folder's store to the database and storage URLs")
    commands.add_parser("openapi", help="print the OpenAPI document").set_defaults(run=_print_openapi)
    return parser


def _refuse_misspelt(settings: Settings) -> None:
    """Ignored, KERNELWRIGHT_API_KEY would leave a server open. Names like no setting's may be another program's."""
    for name in os.environ:
        if name.startswith(prefix := variable("")) and (given := name.removeprefix(prefix).lower()):
            for meant in get_close_matches(given, Settings.model_fields, n=1, cutoff=0.85):
                if meant != given and meant not in settings.model_fields_set:
                    raise CannotStart(f"{name} is not a setting. Did you mean {variable(meant)}?")


def _settings(flags: dict[str, object]) -> Settings:
    try:
        return Settings(**flags)  # type: ignore[arg-type]  # pydantic parses the text.
    except ValidationError as invalid:
        errors = [error for error in invalid.errors() if error["type"] != "default_factory_not_called"]
        faults = {str(error["loc"][0]): error["msg"] for error in errors}
        raise CannotStart("\n".join(f"{_spellings(name)}: {faults[name]}." for name in faults)) from None


def _serve(settings: Settings) -> None:
    with uncollected():
        from kernelwright.service.server import serve

    serve(settings)


def _work(settings: Settings) -> None:
    from kernelwright.service.jobs.standalone import work

    work(settings)


def _backup(settings: Settings, folder: Path) -> None:
    from kernelwright.service.store.backup import backup

    print(backup(settings, folder))


def _restore(settings: Settings, folder: Path) -> None:
    from kernelwright.service.store.restore import restore

    print(restore(settings, folder))


def _copy(settings: Settings) -> None:
    from kernelwright.service.store.copy import copy

    print(copy(settings))


def _print_openapi(settings: Settings) -> None:
    from kernelwright.service.app import create_app

    print(json.dumps(create_app(settings).openapi(), indent=2))


def main() -> None:
    flags = vars(_parser().parse_args())
    run = flags.pop("run")
    arguments = {name: flags.pop(name) for name in flags.keys() - Settings.model_fields.keys()}
    try:
        settings = _settings(flags)
        _refuse_misspelt(settings)
        start_logging(settings)
        run(settings, **arguments)
    except (CannotStart, Unavailable) as error:
        sys.exit(f"kernelwright: {error}")
