def test_ready(client):
    assert client.get("/readyz").json() == {"status": "ok"}
