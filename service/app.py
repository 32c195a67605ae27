"""All the wiring."""

import asyncio
import gc
import os
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from ctypes import c_int64
from functools import cache, partial
from importlib.metadata import version
from types import FrameType
from typing import NoReturn

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from kernelwright.core.runtime import serial_blas
from kernelwright.service.access import Access
from kernelwright.service.api import (
    background,
    datasets,
    fits,
    inference,
    insight,
    models,
    page,
    plots,
    predictions,
    probes,
)
from kernelwright.service.api.documentation import openapi
from kernelwright.service.api.guard import Guard
from kernelwright.service.api.observer import Observer
from kernelwright.service.api.prefix import PrefixedLocations
from kernelwright.service.api.problems import answer_error
from kernelwright.service.api.requests import refuse_unknown_query
from kernelwright.service.api.shortcut import Shortcut
from kernelwright.service.footprint import return_freed_memory
from kernelwright.service.health import Health
from kernelwright.service.jobs.process import WorkerProcess
from kernelwright.service.jobs.runner import Runner
from kernelwright.service.jobs.waiting import Waiting
from kernelwright.service.logs import RequestLog
from kernelwright.service.metrics import ByModel, forget_dead_processes
from kernelwright.service.parts import Service
from kernelwright.service.pool import Pool
from kernelwright.service.serving import Serving
from kernelwright.service.settings import Settings
from kernelwright.service.store.store import open_store

_LAST_CHANCE = 2.0
"""Seconds that a stopping server still waits for fits, so that a quick one gets its answer."""
_TRIM_EVERY = 1.0


def _end_waits_on_stop(waiting: Waiting) -> None:
    """ASGI tells of a shutdown only after the last request has ended, so this listens beside the server's handlers."""
    loop = asyncio.get_running_loop()
    handlers = {int(number): signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def hear(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(loop.call_later, _LAST_CHANCE, waiting.close)
        if callable(handler := handlers[number]):
            handler(number, frame)

    for number in handlers:
        signal.signal(number, hear)


async def _trim() -> NoReturn:
    while True:
        await asyncio.sleep(_TRIM_EVERY)
        await asyncio.to_thread(return_freed_memory)


@asynccontextmanager
async def _running(
    settings: Settings, epoch: c_int64, workers: list[WorkerProcess] | None, _: FastAPI
) -> AsyncIterator[dict[str, Service]]:
    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store(settings))
        access = Access.of(settings)
        stack.enter_context(serial_blas)
        pool = stack.enter_context(closing(Pool(settings)))
        serving = Serving(store.models, settings.model_cache // settings.workers, epoch)
        waiting = Waiting()
        runner = Runner(store, settings, on_end=waiting.notify)
        stack.push_async_callback(asyncio.to_thread, runner.stop)
        await asyncio.to_thread(runner.start, workers)
        health = Health(store, serving, runner)
        for loop in (
            serving.follow_catalogue,
            serving.follow_growth,
            health.watch_catalogue,
            health.watch_storage,
            _trim,
        ):
            stack.callback(asyncio.create_task(loop()).cancel)
        by_model = ByModel(settings.metric_models)
        forget_dead_processes()
        _end_waits_on_stop(waiting)
        gc.freeze()  # A full collection would walk every module, and hold up all requests meanwhile.
        yield {"service": Service(settings, access, store, serving, pool, runner, waiting, health, by_model)}


def create_app(settings: Settings, epoch: c_int64 | None = None, workers: list[WorkerProcess] | None = None) -> FastAPI:
    """Nothing is opened or started until the app is served. Processes that share an `epoch` see changes at once."""
    traced = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}") for part in ("ENDPOINT", "TRACES_ENDPOINT"))
    app = FastAPIOffline(
        title="Kernelwright",
        version=version("kernelwright"),
        description="Kernel regression as a service: fit, tune by cross-validation, store and predict.",
        lifespan=partial(_running, settings, c_int64() if epoch is None else epoch, workers),
        telemetry={
            "auto_configure": True,
            "tracing": traced,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
        },
        redirect_slashes=False,  # Behind a proxy, the redirect would lead from https to http.
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error},
    )
    for resource in (fits, models, insight, predictions, background, plots, datasets, inference, probes, page):
        strict = resource.router.prefix.startswith("/v1/")
        app.include_router(resource.router, dependencies=[Depends(refuse_unknown_query)] if strict else [])
    routes = [route for route in predictions.router.routes + inference.router.routes if isinstance(route, APIRoute)]
    if not traced:  # It is FastAPI's dispatch that names a span.
        app.add_middleware(Shortcut, routes=[route for route in routes if route.methods == {"POST"}])
    if settings.root_path:
        app.add_middleware(PrefixedLocations, root_path=settings.root_path)
    app.add_middleware(Guard)
    app.add_middleware(Observer, log=RequestLog(settings), traced=traced)  # The outermost.
    app.openapi = cache(partial(openapi, app, [inference.InferenceRequest]))  # type: ignore[method-assign]
    return app
