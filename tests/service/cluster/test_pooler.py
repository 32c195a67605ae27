"""A server on PostgreSQL behind a real PgBouncer."""

from tests.service.api.helpers import LINE, fit, ok, predict
from tests.service.cluster.programs import PgBouncer, Postgres, started
from tests.service.running import Server, command
from tests.service.store.stocking import together


def test_every_kind_of_write_works_in_transaction_mode(pytestconfig, tmp_path):
    postgres = started(Postgres, pytestconfig)
    with PgBouncer(postgres) as pooler:
        url = pooler.before(postgres.new_database())
        with Server(tmp_path / "data", database_url=url, fit_workers=1) as server, server.client() as client:

            def live(index):
                name = f"pooled-{index}"
                for _ in range(3):
                    dataset = ok(client.post("/v1/datasets", json={"data": LINE}), 201)["id"]
                    fit(client, name, data=dataset), fit(client, name)
                    version = fit(client, name)["result"]["version"]
                    ok(client.put(f"/v1/models/{name}/aliases/live", json={"version": version}))
                    last = predict(client, f"{name}@live", X=[1])["version"]
                    ok(client.delete(f"/v1/datasets/{dataset}"), 204)
                    ok(client.delete(f"/v1/models/{name}?all_versions=true"), 204)
                return last

            assert together(4, live) == [9] * 4
            fit(client, "kept")
            done = command("backup", tmp_path / "backup", data_dir=server.data_dir, database_url=url)
            assert "1 model versions" in done.stdout, done.stderr
            assert ok(client.get("/readyz")) == {"status": "ok"}
        assert "traceback" not in server.log
