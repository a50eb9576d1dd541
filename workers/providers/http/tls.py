"""The authorities to trust, and how to tell a TLS fault from a server that is away."""

import os
import ssl
from functools import cache

import httpx

from schemas.brains import SetupError


def authorities() -> ssl.SSLContext:
    try:
        return _load(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    except OSError:
        raise SetupError("SSL_CERT_FILE cannot be read. Name a file of PEM certificates in it, or unset it.") from None


@cache
def _load(*_variables: str | None) -> ssl.SSLContext:
    """Loading is slow, so it happens once for the variables that httpx reads."""
    return httpx.create_ssl_context()


def tls_fault(error: BaseException | None) -> ssl.SSLError | None:
    """The one behind this error. The other subclasses of `SSLError` only say that a connection stalled or ended."""
    while error:
        if isinstance(error, ssl.SSLError) and type(error) in (ssl.SSLError, ssl.SSLCertVerificationError):
            return error
        error = error.__cause__ or error.__context__
    return None
