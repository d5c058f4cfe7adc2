"""Serves the example adapter over HTTPS on loopback, prints the port, and turns every other request away with 429."""

import asyncio
import itertools
import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from adapter import execute

requests = itertools.count()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = 429, {}
        if self.headers["Authorization"] != "Bearer open-sesame":
            status = 401
        elif next(requests) % 2:
            status, reply = 200, {"result": asyncio.run(execute(call["request"], call["policy"]))}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("certificate.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
