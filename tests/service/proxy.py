"""A proxy on a loopback port that serves a `Server` under a path."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def stripping_proxy(server, prefix):
    """Gives its URL, with the prefix."""

    class Stripping(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{prefix}/"):
                return self.send_error(404)
            with closing(HTTPConnection("127.0.0.1", server.port)) as connection, suppress(ConnectionError):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                connection.request(self.command, self.path.removeprefix(prefix), body, dict(self.headers))
                reply = connection.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() != "transfer-encoding":  # The body is passed on whole.
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.read())
            return None

        do_GET = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Stripping) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}"
        finally:
            proxy.shutdown()
