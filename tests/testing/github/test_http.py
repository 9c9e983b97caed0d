from contextlib import closing
from http.client import HTTPConnection, IncompleteRead

import pytest

from flue_client.testing.http import FakeServer, Response


class Echo(FakeServer):
    def handle(self, request):
        def chunks():
            yield request.body
            if "cut" in request.query:
                raise ConnectionAbortedError

        return Response(200, chunks())


def test_chunked_bodies_on_one_connection_until_it_is_cut():
    with (
        Echo() as server,
        closing(HTTPConnection(server.url.removeprefix("http://"))) as connection,
    ):
        connection.request("POST", "/", iter([b"one ", b"two"]))
        assert connection.getresponse().read() == b"one two"
        connection.request("POST", "/?cut", b"three")
        with pytest.raises(IncompleteRead):
            connection.getresponse().read()


def test_leaving_the_block_ends_open_connections():
    with Echo() as server:
        connection = HTTPConnection(server.url.removeprefix("http://"))
        connection.request("POST", "/", b"one")
        connection.getresponse().read()
    with closing(connection):
        assert connection.sock.recv(1) == b""
