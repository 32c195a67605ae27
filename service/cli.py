"""The `kernelwright` command."""

import argparse
import json
import logging
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import Settings, variable

_SECONDS_TO_DRAIN = 10


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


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
    add("copy", _copy, "copy the data folder's store to the database and storage URLs")
    commands.add_parser("openapi", help="print the OpenAPI document").set_defaults(run=_print_openapi)
    return parser


def _settings(flags: dict[str, object]) -> Settings:
    try:
        return Settings(**flags)  # type: ignore[arg-type]  # pydantic parses the text.
    except ValidationError as invalid:
        errors = [error for error in invalid.errors() if error["type"] != "default_factory_not_called"]
        faults = {str(error["loc"][0]): error["msg"] for error in errors}
        raise CannotStart("\n".join(f"{_flag(name)} or {variable(name)}: {faults[name]}." for name in faults)) from None


def _serve(settings: Settings) -> None:
    import uvicorn

    from kernelwright.service.app import create_app
    from kernelwright.service.store.store import open_store

    try:
        with open_store(settings):  # Here a refusal is one line. Once uvicorn has the app, it would be a traceback.
            pass
    except (OSError, Unavailable) as error:
        raise CannotStart(f"The data folder {settings.data_dir} cannot be used: {error}") from error
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
    )


def _work(settings: Settings) -> None:
    from kernelwright.service.jobs.standalone import work

    work(settings)


def _backup(settings: Settings, folder: Path) -> None:
    from kernelwright.service.store.backup import backup

    backup(settings, folder)


def _copy(settings: Settings) -> None:
    from kernelwright.service.store.copy import copy

    copy(settings)


def _print_openapi(settings: Settings) -> None:
    from kernelwright.service.app import create_app

    print(json.dumps(create_app(settings).openapi(), indent=2))


def main() -> None:
    flags = vars(_parser().parse_args())
    run = flags.pop("run")
    arguments = {name: flags.pop(name) for name in flags.keys() - Settings.model_fields.keys()}
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("uvicorn", "kernelwright"):
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        run(_settings(flags), **arguments)
    except CannotStart as error:
        sys.exit(f"kernelwright: {error}")
