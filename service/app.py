"""All the wiring."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from kernelwright.core.runtime import serial_blas
from kernelwright.service.access import Access
from kernelwright.service.api import datasets, fits, models, page, plots, predictions, probes
from kernelwright.service.api.documentation import openapi
from kernelwright.service.api.guard import Guard
from kernelwright.service.api.problems import Problems, answer_error
from kernelwright.service.jobs.runner import Runner
from kernelwright.service.jobs.waiting import Waiting
from kernelwright.service.parts import Service
from kernelwright.service.pool import Pool
from kernelwright.service.serving import Serving
from kernelwright.service.settings import Settings
from kernelwright.service.store.store import open_store


@asynccontextmanager
async def _running(settings: Settings, _: FastAPI) -> AsyncIterator[dict[str, Service]]:
    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store(settings))
        access = Access.of(settings)
        stack.enter_context(serial_blas)
        pool = stack.enter_context(closing(Pool(settings)))
        serving = Serving(store.models, settings.model_cache)
        stack.callback(asyncio.create_task(serving.follow_catalogue()).cancel)
        waiting = Waiting(store.fits)
        runner = Runner(store.fits, settings, on_end=waiting.notify)
        stack.push_async_callback(asyncio.to_thread, runner.stop)
        await asyncio.to_thread(runner.start)
        yield {"service": Service(settings, access, store, serving, pool, runner, waiting)}


def create_app(settings: Settings) -> FastAPI:
    """Nothing is opened or started until the app is served."""
    app = FastAPIOffline(
        title="Kernelwright",
        version=version("kernelwright"),
        description="Kernel regression as a service: fit, tune by cross-validation, store and predict.",
        lifespan=partial(_running, settings),
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error},
    )
    for resource in (fits, models, predictions, plots, datasets, probes, page):
        app.include_router(resource.router)
    for middleware in (predictions.PredictShortcut, Guard, Problems):  # Innermost first.
        app.add_middleware(middleware)
    app.openapi = cache(partial(openapi, app))  # type: ignore[method-assign]  # FastAPI's documented way.
    return app
