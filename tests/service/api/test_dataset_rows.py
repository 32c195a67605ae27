import io

import polars as pl
import pytest

from kernelwright.service.api.table_replies import ARROW, CSV, PARQUET
from tests.service.api.helpers import ok, parquet, refusal

READERS = {CSV: pl.read_csv, ARROW: pl.read_ipc_stream, PARQUET: pl.read_parquet}


@pytest.mark.parametrize("media_type", READERS)
def test_a_large_dataset_comes_back_in_pieces_as_it_was_sent(client, media_type):
    sent = parquet(400_000, 3)
    dataset = ok(client.post("/v1/datasets", content=sent), 201)["id"]
    reply = client.get(f"/v1/datasets/{dataset}/rows", headers={"Accept": f"*/*;q=0.1, {media_type}"})
    assert reply.headers["content-type"].startswith(media_type)
    assert "content-length" not in reply.headers
    assert READERS[media_type](io.BytesIO(reply.content)).equals(pl.read_parquet(sent))


def test_csv_is_the_default_and_its_text_stays_text(client):
    table = {"id": [7, None], "=note": ["=1+1", None], "day": ["2024-02-29", None], "x": [-0.5, 2]}
    url = f"/v1/datasets/{ok(client.post('/v1/datasets', json={'data': table}), 201)['id']}/rows"
    assert client.get(url).text == "id,'=note,day,x\n7,'=1+1,2024-02-29T00:00:00,-0.5\n,,,2.0\n"
    assert pl.read_parquet(client.get(url, headers={"Accept": PARQUET}).content)["=note"].to_list() == ["=1+1", None]


def test_an_unknown_dataset_has_no_rows(client):
    assert "no dataset" in refusal(client.get("/v1/datasets/absent/rows"), 404)
