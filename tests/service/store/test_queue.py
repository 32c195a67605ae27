"""Submitting, claiming and ending fits, on both back ends."""

import numpy as np
import pytest
from sqlalchemy import update

from kernelwright.core.data.table import Categories
from kernelwright.core.errors import InputError
from kernelwright.service.errors import Busy, Conflict, Failure, NotFound, Unavailable
from kernelwright.service.names import Ref
from kernelwright.service.store.retries import Retry
from kernelwright.service.store.schema import fits, orphans
from kernelwright.service.store.store import open_store
from kernelwright.service.store.table_files import get_table
from tests.service.store.stocking import (
    LARGE,
    SMALL,
    SPEC,
    execute,
    exists,
    header,
    orphan_keys,
    product,
    publish,
    submit,
    together,
    with_settings,
)


def expire_leases(store):
    execute(store, update(fits).values(lease_until=fits.c.lease_until - 31))


@pytest.mark.parametrize("repeats", [1, 5_000])
def test_a_table_reaches_its_claimant_unchanged(store, repeats):
    table = {
        "n\x00'é": np.tile([0.1, np.nan, -1e300], repeats),
        "when": np.tile(np.array(["2020-02-29T01:02:03.000004", "NaT", "1900"], "datetime64[us]"), repeats),
        "kind": Categories(np.tile(np.array([1, -1, 0], np.int32), repeats), ("a", "\x00ü")),
    }
    submit(store, table=table)
    job = store.queue.claim("a").job
    assert bool(job.own_files) == (repeats > 1)
    found = get_table(store.blobs, job.tables["data"], "it")
    assert list(found) == list(table)
    for name in "n\x00'é", "when":
        np.testing.assert_array_equal(found[name], table[name], strict=True)
    np.testing.assert_array_equal(found["kind"].codes, table["kind"].codes, strict=True)
    assert found["kind"].levels == table["kind"].levels


def test_each_fit_is_claimed_once_and_the_oldest_first(store):
    ids = [submit(store) for _ in range(7)]
    assert store.queue.claim("a").id == ids[0]
    claims = together(8, lambda index: store.queue.claim(f"owner {index}"))
    assert sorted(claim.id for claim in claims if claim) == ids[1:]
    assert store.fits.counts() == {"queued": 0, "running": 7}


def test_owners_on_one_machine_share_its_seats(store):
    queue = with_settings(store.queue, fit_workers=2)
    for _ in range(4):
        submit(store)
    assert [queue.claim("a", {"b"}).alongside, queue.claim("b", {"a"}).alongside] == [0, 1]
    assert queue.claim("a", {"b"}) is None
    assert queue.claim("far away").alongside == 0


def test_a_full_queue_refuses_and_keeps_nothing(store):
    limited = with_settings(store.fits, max_queue=1)
    limited.submit("m", SPEC, {"data": SMALL})
    with pytest.raises(Busy, match="KERNELWRIGHT_MAX_QUEUE"):
        limited.submit("m", SPEC, {"data": LARGE})
    [key] = orphan_keys(store)
    assert not exists(store, key)


def test_an_owner_whose_lease_ran_out_publishes_nothing(store):
    fit_id = submit(store, table=LARGE)
    stale = store.queue.claim("a")
    assert store.queue.renew(stale, 0.5)
    store.queue.recover()
    assert (store.fits.get(fit_id).state, store.fits.get(fit_id).progress) == ("running", 0.5)
    expire_leases(store)
    store.queue.recover()
    fresh = store.queue.claim("a")
    assert not store.queue.renew(stale, 0.9)

    store.queue.finish(stale, product(store, stale))
    assert not exists(store, stale.file_key)
    assert exists(store, *fresh.job.own_files)
    store.queue.finish(fresh, product(store, fresh))
    assert [version.blob.key for version in store.models.versions("m", None, 9)] == [fresh.file_key]
    assert not exists(store, *fresh.job.own_files)


def test_finishing_again_after_a_lost_answer_keeps_the_version(store):
    fit_id = submit(store)
    claim = store.queue.claim("a")
    outcome = product(store, claim)
    store.queue.finish(claim, outcome)
    store.queue.finish(claim, outcome)
    store.orphans.sweep()
    assert store.models.resolve(Ref("m")).number == 1
    assert header(store, "m") == fit_id


def test_attempts_are_bounded_but_a_clean_stop_costs_none(store):
    fit_id = submit(store, table=LARGE)
    for _ in range(4):
        store.queue.finish(store.queue.claim("a"), None)
    for attempt in 1, 2, 3:
        claim = store.queue.claim("a")
        assert claim.attempt == attempt
        store.queue.recover(["a"])
    record = store.fits.get(fit_id)
    assert (record.state, record.error.code) == ("failed", "interrupted")
    assert not exists(store, *claim.job.own_files)


def test_a_cancelled_fit_stores_no_model(store):
    fit_id = submit(store)
    claim = store.queue.claim("a")
    assert store.fits.cancel(fit_id).state == store.fits.cancel(fit_id).state == "cancelled"
    assert not store.queue.renew(claim, 0.5)
    store.queue.finish(claim, product(store, claim))
    assert store.models.newest(None, 9) == []
    assert not exists(store, claim.file_key)
    with pytest.raises(Conflict, match="already succeeded"):
        store.fits.cancel(publish(store).id)


def test_fits_are_listed_newest_first_by_state_and_model(store):
    done, failed = publish(store, "a").id, submit(store, "b")
    store.queue.finish(store.queue.claim("a"), Failure("code", "Why."))
    queued = submit(store, "a")

    def listed(before=None, state=None, model=None):
        return [record.id for record in store.fits.recent(before, 9, state, model)]

    assert listed() == [queued, failed, done]
    assert (listed(before=failed), listed(state="failed"), listed(model="a")) == ([done], [failed], [queued, done])
    assert store.fits.get(failed).error == Failure("code", "Why.")
    with pytest.raises((NotFound, InputError)):
        store.fits.get("\x00")


def test_retries_make_one_fit_and_one_dataset(settings, store):
    retry = Retry("key", "request")
    assert store.fits.find(retry) is store.datasets.find(retry) is None

    def send(_):
        with open_store(settings) as replica:
            return submit(replica, table=LARGE, retry=retry), replica.datasets.add(SMALL, "{}", retry)

    [(fit_id, dataset)] = set(together(4, send))
    assert (store.fits.find(retry), store.datasets.find(retry)) == (fit_id, dataset)
    assert (len(store.fits.recent(None, 9, None, None)), len(store.datasets.recent(None, 9))) == (1, 1)
    assert [exists(store, key) for key in orphan_keys(store)] == [False] * 6
    other = Retry("key", "another request")
    for attempt in (store.fits.find, lambda r: submit(store, retry=r), lambda r: store.datasets.add(SMALL, "{}", r)):
        with pytest.raises(InputError, match="different request"):
            attempt(other)


def test_a_dataset_stays_while_a_fit_needs_it(store):
    dataset = store.datasets.add(SMALL, "{}")
    fit_id = submit(store, table=dataset.blob)
    with pytest.raises(Conflict, match=fit_id):
        store.datasets.delete(dataset.id)
    store.fits.cancel(fit_id)
    np.testing.assert_array_equal(store.datasets.table(store.datasets.get(dataset.id))["x"], SMALL["x"])
    store.datasets.delete(dataset.id)
    assert not exists(store, dataset.blob.key)
    for late in (lambda: submit(store, table=dataset.blob), lambda: store.datasets.delete(dataset.id)):
        with pytest.raises(NotFound):
            late()


def test_the_sweep_takes_only_overdue_files_of_its_own(store):
    kept = publish(store).id
    store.blobs.storage.write("models/of-another-catalogue.joblib", b"theirs")
    submit(store)
    claim = store.queue.claim("a")
    outcome = product(store, claim)
    store.orphans.sweep()
    assert exists(store, claim.file_key)

    execute(store, update(orphans).values(kept_until=orphans.c.kept_until - 86_400))
    store.orphans.sweep()
    assert not exists(store, claim.file_key)
    assert orphan_keys(store) == []
    with pytest.raises(Unavailable):  # Its writer was not dead after all, but must not publish what has gone.
        store.queue.finish(claim, outcome)
    assert header(store, "m") == kept
    assert exists(store, "models/of-another-catalogue.joblib")


def test_old_records_go_and_their_versions_stay_whole(store):
    named, nameless, waiting = publish(store).id, publish(store, None).id, submit(store)
    store.fits.forget_old()
    assert len(store.fits.recent(None, 9, None, None)) == 3
    with_settings(store.fits, fit_retention=0).forget_old()
    assert [record.id for record in store.fits.recent(None, 9, None, None)] == [waiting]
    assert (header(store, "m"), store.results.cv(named)) == (named, b'{"cv": 1}')
    store.models.delete("m", 1)
    for fit_id in named, nameless:
        with pytest.raises(NotFound):
            store.results.cv(fit_id)


def test_an_expired_dataset_s_file_goes_once_no_fit_needs_it(store):
    kept, later, unused, used = (store.datasets.add(SMALL, "{}", None, life) for life in (None, 999, 1e-9, 1e-9))
    fit_id = submit(store, table=used.blob)

    def left():
        store.datasets.delete_expired(), store.orphans.sweep()
        return [dataset for dataset in (kept, later, unused, used) if exists(store, dataset.blob.key)]

    assert left() == [kept, later, used]
    store.fits.cancel(fit_id)
    assert left() == [kept, later]
