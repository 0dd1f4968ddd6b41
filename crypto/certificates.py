"""X.509 certificates. Each party is its own authority, so that no one else can make one in its name."""

import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "bract.invalid"
"""The name in every certificate. Peers are known by their authority in the charter, not by a host name."""
REISSUE_SECONDS = 30 * 86_400
"""How long a process uses a TLS certificate for new connections. It is valid for a year."""
_PEM = serialization.Encoding.PEM


def new_authority() -> tuple[str, str]:
    """A secret key and its self-signed certificate, as PEM."""
    secret = _secret_pem(ec.generate_private_key(ec.SECP256R1()))
    return secret, self_sign(secret, _name(secrets.token_hex(8)))


def self_sign(authority_secret: str, name: x509.Name) -> str:
    key = _load(authority_secret)
    return _draft(name, name, key, authority=True).sign(key, hashes.SHA256()).public_bytes(_PEM).decode()


def issue(authority_secret: str, authority: str) -> tuple[str, str]:
    """A secret key and a TLS certificate, as PEM, for one process to keep in memory."""
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft(_name(HOST), subject(authority), key, authority=False)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    return _secret_pem(key), draft.sign(_load(authority_secret), hashes.SHA256()).public_bytes(_PEM).decode()


def subject(authority: str) -> x509.Name:
    return x509.load_pem_x509_certificate(authority.encode()).subject


def is_authority(text: str) -> bool:
    """Whether this is one certificate and nothing else, made by the holder of its key."""
    if not issued_by(text.encode(), text):
        return False
    return x509.load_pem_x509_certificate(text.encode()).public_bytes(_PEM).decode() == text


def lapse(certificate: str) -> str | None:
    """Why a certificate is not valid by this machine's clock, if it is not."""
    loaded, now = x509.load_pem_x509_certificate(certificate.encode()), datetime.now(UTC)
    if now > loaded.not_valid_after_utc:
        return f"expired on {loaded.not_valid_after_utc:%Y-%m-%d}, and the date here is {now:%Y-%m-%d}"
    if now < loaded.not_valid_before_utc:
        return f"is not valid until {loaded.not_valid_before_utc:%Y-%m-%d}, and the date here is {now:%Y-%m-%d}"
    return None


def issued_by(certificate: bytes, authority: str) -> bool:
    try:
        issuer = x509.load_pem_x509_certificate(authority.encode())
        x509.load_pem_x509_certificate(certificate).verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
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


def _secret_pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def _load(secret: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(secret.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key
