"""An OPC UA server and its clients, on asyncua."""

import asyncio
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from asyncua import Client, Server, ua
from asyncua.crypto import cert_gen, security_policies
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.x509.oid import ExtendedKeyUsageOID

from lab.site import PASSWORD

PORT, USER = 4840, "operator"
LEVEL, SETPOINT, FLUSH = "ns=2;i=1", "ns=2;s=Tank.Setpoint", "ns=2;s=Tank.Flush"
_POLICIES = ("NoSecurity", "Basic256Sha256_Sign", "Basic256Sha256_SignAndEncrypt")


class _Users:
    def get_user(
        self, server: Any, username: str = "", password: str = "", **_: Any
    ) -> User | None:
        return User(UserRole.Admin) if (username, password) == (USER, PASSWORD) else None


async def _certificate(folder: Path, name: str, uri: str) -> tuple[Path, Path]:
    certificate, key = folder / f"{name}.der", folder / f"{name}.pem"
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    await cert_gen.setup_self_signed_certificate(key, certificate, uri, name, uses, {})
    return certificate, key


async def serve(address: str, folder: Path, ready: Event, stopping: Event) -> None:
    server = Server(user_manager=_Users())
    await server.init()
    server.set_endpoint(f"opc.tcp://{address}:{PORT}")
    server.set_security_policy([ua.SecurityPolicyType[name] for name in _POLICIES])
    certificate, key = await _certificate(folder, "server", server.get_application_uri())
    await server.load_certificate(certificate)
    await server.load_private_key(key)
    await server.register_namespace("urn:lab:tank")
    tank = server.nodes.objects
    await tank.add_variable(LEVEL, "2:Level", 2.5)
    await (await tank.add_variable(SETPOINT, "2:Setpoint", 3.0)).set_writable()
    await tank.add_method(FLUSH, "2:Flush", lambda _: [], [], [])
    async with server:
        ready.set()
        while not stopping.is_set():
            await asyncio.sleep(0.1)


def _client(server: str, password: str = PASSWORD) -> Client:
    client = Client(f"opc.tcp://{server}:{PORT}", timeout=30)
    client.set_user(USER)
    client.set_password(password)
    return client


async def poll(server: str, folder: Path, mode: str, stopping: Event) -> None:
    """`mode` is "", "Sign" or "SignAndEncrypt"."""
    client = _client(server)
    if mode:
        files = await _certificate(folder, mode, client.application_uri)
        policy, chosen = (
            security_policies.SecurityPolicyBasic256Sha256,
            ua.MessageSecurityMode[mode],
        )
        await client.set_security(policy, *files, mode=chosen)
    async with client:
        await client.nodes.objects.get_children()
        while not stopping.is_set():
            await client.get_node(LEVEL).read_value()
            await asyncio.sleep(1)


async def break_in(server: str, guesses: int) -> None:
    for number in range(guesses):
        with suppress(ua.UaStatusCodeError):
            async with _client(server, f"guess-{number}"):
                pass
    async with _client(server) as client:
        await client.get_node(SETPOINT).write_value(9.0)
        await client.nodes.objects.call_method(ua.NodeId.from_string(FLUSH))
