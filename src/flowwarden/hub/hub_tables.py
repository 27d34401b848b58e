"""The site file's `[hub]`, which a site has, and `[oidc]`, which a console has."""

import re
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from flowwarden.outputs.destination import ExistingFile, Table, url_of


def _encrypted_or_local(url: str) -> str:
    parts = urlsplit(url)
    is_local = parts.hostname == "localhost"
    with suppress(ValueError):
        is_local = ip_address(parts.hostname or "").is_loopback
    if parts.scheme != "https" and not is_local:
        raise ValueError("must start with https://, since plain HTTP is only for this machine")
    return url


SafeUrl = Annotated[str, url_of("https", "http"), AfterValidator(_encrypted_or_local)]


class _Server(Table):
    """Its certificate is always checked: against `ca_file`, or else the system's."""

    ca_file: ExistingFile | None = None

    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)

    @model_validator(mode="after")
    def _check_certificate(self) -> Self:
        try:
            if self.ca_file:
                self.tls()
        except ssl.SSLError as error:
            raise ValueError("ca_file holds no PEM certificate") from error
        return self


class HubTable(_Server):
    url: SafeUrl
    key_file: ExistingFile
    proxy: Annotated[str, url_of("http")] | None = None

    def key(self) -> str:
        """Read for each request, so that a new key needs no restart."""
        return _secret_in(self.key_file)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.proxy and urlsplit(self.url).scheme != "https":
            raise ValueError("a proxy needs a url that starts with https://")
        self.key()
        return self


class OidcTable(_Server):
    issuer: SafeUrl
    client_id: str = Field(min_length=1)
    client_secret_file: ExistingFile | None = None
    console_url: SafeUrl  # where the provider sends the browser back to
    claim: str = "email"  # which holds the account's name

    def client_secret(self) -> str | None:
        return _secret_in(self.client_secret_file) if self.client_secret_file else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.client_secret()
        return self


def _secret_in(path: Path) -> str:
    secret = path.read_text("utf-8-sig", "replace").strip()
    if not re.fullmatch(r"[!-~]{1,1000}", secret):
        raise ValueError(f"{path} must hold the secret alone, on one line")
    return secret
