"""A temporary certificate authority, and a certificate that it issues for the loopback address."""

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from tests.servers.process import HOST


class Certificates:
    """Writes PEM files to `directory`. Servers and clients use the same certificate."""

    def __init__(self, directory):
        self.authority = directory / "authority.pem"
        self.certificate = directory / "certificate.pem"
        self.key = directory / "key.pem"
        issuer = trustme.CA()
        leaf_certificate = issuer.issue_cert(HOST)
        issuer.cert_pem.write_to_path(self.authority)
        leaf_certificate.cert_chain_pems[0].write_to_path(self.certificate)
        # Java reads PKCS #8 only.
        key = load_pem_private_key(leaf_certificate.private_key_pem.bytes(), password=None)
        self.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
