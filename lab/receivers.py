"""Real receivers on loopback, for the tests and the benchmark."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]


class WebhookReceiver(ThreadingTCPServer):
    """Keeps the bodies that it answered with 200. `answer` gives the status for a body."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port=0, answer=lambda body: 200, tls=None):
        super().__init__(("127.0.0.1", port), _Post)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer, self.bodies, self.headers, self.times = answer, [], [], []
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}/hook"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answer(body)
        if status == 200:
            self.server.times.append(time.time())
            self.server.headers.append(self.headers)
            self.server.bodies.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass
