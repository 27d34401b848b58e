"""An OpenID Connect provider on loopback, which signs in whoever `claims` names."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET = "flowwarden", "client-secret"


class MockProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = ECKey.generate_key("P-256", {"kid": "one"})
        self.claims = {"sub": "1", "email": "Eve@plant.example", "email_verified": True}
        self.asked = {}  # by code
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def settings(self, folder, console_url):
        (folder / "secret").write_text(SECRET)
        (folder / "hub.toml").write_text(
            f'[oidc]\nissuer = "{self.url}"\nclient_id = "{CLIENT}"\n'
            f'client_secret_file = "secret"\nconsole_url = "{console_url}"\n'
        )
        return folder / "hub.toml"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            asked = server.asked[code := secrets.token_hex()] = dict(parse_qsl(url.query))
            back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            self._reply(302, {}, Location=back)
        elif url.path == "/keys":
            self._reply(200, {"keys": [server.key.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token"}
            paths |= {"issuer": "", "jwks_uri": "/keys"}
            algorithms = {"id_token_signing_alg_values_supported": ["ES256"]}
            self._reply(200, {name: server.url + path for name, path in paths.items()} | algorithms)

    def do_POST(self):
        server, now = self.server, int(time.time())
        sent = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = server.asked.pop(sent["code"], {})
        digest = hashlib.sha256(sent["code_verifier"].encode()).digest()
        login = "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        if (
            asked.get("code_challenge") != base64.urlsafe_b64encode(digest).decode().rstrip("=")
            or asked["redirect_uri"] != sent["redirect_uri"]
            or self.headers["Authorization"] != login
        ):
            self._reply(400, {"error": "invalid_grant"})
            return
        claims = {"iss": server.url, "aud": CLIENT, "iat": now, "exp": now + 60}
        claims |= {"nonce": asked["nonce"]} | server.claims
        token = jwt.encode({"alg": "ES256", "kid": "one"}, claims, server.signing_key)
        self._reply(200, {"access_token": "a", "token_type": "Bearer", "id_token": token})

    def _reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
