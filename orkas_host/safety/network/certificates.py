"""The certificates with which the proxy reads a child's requests to a secret's hosts.

Each child has an authority of its own. Its key stays in the host's memory, and only that child trusts it.
"""

import os
import re
import ssl
import sys
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import truststore
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from orkas_host.safety.network.hosts import LOCALHOST, Destination, as_address

TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
    *(
        "PIP_CERT",
        "npm_config_cafile",
        "AWS_CA_BUNDLE",
        "CARGO_HTTP_CAINFO",
        "DENO_CERT",
        "HTTPLIB2_CA_CERTS",
    ),
)

_PEM = serialization.Encoding.PEM
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")
_SYSTEM_BUNDLES = ("/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt")
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"orkas-host proxy {os.urandom(4).hex()}")
        self.certificate = self._sign(
            self._name,
            self._key,
            critical=[x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES],
            other=[],
        )

    def server_context(self, destination: Destination) -> ssl.SSLContext:
        key, password = ec.generate_private_key(ec.SECP256R1()), os.urandom(16).hex().encode()
        hosts = {
            destination.host,
            *((LOCALHOST, "127.0.0.1", "::1") if destination.label == LOCALHOST else ()),
        }
        names = [
            x509.IPAddress(found) if (found := as_address(each)) else x509.DNSName(each) for each in hosts
        ]
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = self._sign(_name("orkas-host"), key, [], [x509.SubjectAlternativeName(names), usage])
        sealed = serialization.BestAvailableEncryption(password)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # `ssl` takes a key only from a file.
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, sealed) + certificate)
            context.load_cert_chain(file.name, password=password)
        return context

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        critical: list[x509.ExtensionType],
        other: list[x509.ExtensionType],
    ) -> bytes:
        now, serial = datetime.now(UTC), x509.random_serial_number()
        start, end = now - timedelta(days=1), now + timedelta(days=365)
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, start, end)
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuers_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*critical, *other, own_id, issuers_id):
            builder = builder.add_extension(extension, critical=extension in critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def trusted_certificates(environment: Mapping[str, str]) -> bytes:
    """Return the certificates that the user trusts, and nothing else of the files that hold them."""
    system = next(
        filter(os.path.isfile, (ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES)), ""
    )
    named = (environment.get(name, "") for name in TRUST_VARIABLES)
    found: dict[bytes, None] = {}
    for file in filter(os.path.isfile, dict.fromkeys((environment.get("SSL_CERT_FILE") or system, *named))):
        with suppress(OSError):
            found |= dict.fromkeys(_CERTIFICATE.findall(Path(file).read_bytes()))
    return b"".join(certificate + b"\n" for certificate in found)


def java_trust_store(certificates: bytes) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # Some authorities in use have an invalid serial number.
        parsed = x509.load_pem_x509_certificates(certificates)
    named = [pkcs12.PKCS12Certificate(each, b"%d" % number) for number, each in enumerate(parsed)]
    return pkcs12.serialize_java_truststore(named, serialization.NoEncryption())


@lru_cache(maxsize=4)
def client_context(certificates: bytes, folder: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=certificates.decode() or None, capath=folder or None)
    if sys.platform == "darwin":  # A company's authority is in the keychain, which no file lists.
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=certificates.decode(), capath=folder or None)
    context.set_alpn_protocols(["http/1.1"])
    return context


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
