"""How running fits share the cores."""

import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

from kernelwright.service.jobs.presence import Presence
from kernelwright.service.jobs.supervision import Supervision
from kernelwright.service.jobs.worker import latest_share
from kernelwright.service.settings import Settings
from kernelwright.service.store.store import open_store
from tests.service.cluster.programs import eventually
from tests.service.store.stocking import submit


class IdleWorker:
    """Hears its share through a pipe, as a real one does, and never ends."""

    memory = 0

    def __init__(self):
        self.ours, self.theirs = Pipe()
        self.threads = lambda: None

    def send(self, order):
        self.threads = latest_share(self.theirs, order.threads)

    def share(self, threads):
        self.ours.send(threads)

    def receive(self, timeout):
        self.ours.poll(timeout)

    def kill(self):
        pass


def test_a_lone_fit_has_every_core_and_gives_way_to_a_neighbour_s(tmp_path):
    settings, stopping = Settings(data_dir=tmp_path, cores=8, fit_workers=2), threading.Event()
    here, neighbour, first, second = Presence(tmp_path), Presence(tmp_path), IdleWorker(), IdleWorker()
    with open_store(settings) as store, ThreadPoolExecutor() as pool, here.departed(), neighbour.departed():

        def run(presence, worker):
            submit(store)
            claim = store.queue.claim(presence.owner, presence.neighbours)
            pool.submit(Supervision(store.queue, settings, presence, stopping).run, claim, worker)
            return claim.id

        try:
            first_id = run(here, first)
            assert eventually(lambda: first.threads()) == 8
            run(neighbour, second)
            assert eventually(lambda: second.threads()) == 4
            eventually(lambda: first.threads() == 4)
            store.fits.cancel(first_id)
            eventually(lambda: second.threads() == 8)
        finally:
            stopping.set()
    here.close(), neighbour.close()
