"""The running service, as the routes see it."""

from dataclasses import dataclass

from kernelwright.service.access import Access
from kernelwright.service.health import Health
from kernelwright.service.jobs.runner import Runner
from kernelwright.service.jobs.waiting import Waiting
from kernelwright.service.metrics import ByModel
from kernelwright.service.pool import Pool
from kernelwright.service.serving import Serving
from kernelwright.service.settings import Settings
from kernelwright.service.store.store import Store


@dataclass(frozen=True)
class Service:
    settings: Settings
    access: Access
    store: Store
    serving: Serving
    pool: Pool
    runner: Runner
    waiting: Waiting
    health: Health
    by_model: ByModel
