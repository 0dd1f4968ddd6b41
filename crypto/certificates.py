"""X.509 certificates. Each party is its own authority, so that no one else can make one in its name."""

import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "bract.invalid"
"""The name in every certificate. Peers are known by their authority in the charter, not by a host name."""


def new_authority() -> tuple[str, str]:
    """A secret key and its self-signed certificate, as PEM."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(secrets.token_hex(8))
    return _pem(key, _draft(name, name, key, authority=True).sign(key, hashes.SHA256()))


def issue(authority_secret: str, authority: str) -> tuple[str, str]:
    """A secret key and a TLS certificate, as PEM, for one process to keep in memory."""
    issuer_key = serialization.load_pem_private_key(authority_secret.encode(), None)
    assert isinstance(issuer_key, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft(_name(HOST), x509.load_pem_x509_certificate(authority.encode()).subject, key, authority=False)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    return _pem(key, draft.sign(issuer_key, hashes.SHA256()))


def issued_by(certificate: bytes, authority: str) -> bool:
    try:
        issuer = x509.load_pem_x509_certificate(authority.encode())
        x509.load_pem_x509_certificate(certificate).verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, *, authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # clocks differ
        .not_valid_after(now + timedelta(days=365 * (30 if authority else 1)))
        .add_extension(x509.BasicConstraints(ca=authority, path_length=0 if authority else None), critical=True)
    )


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> tuple[str, str]:
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret.decode(), certificate.public_bytes(pem).decode()
