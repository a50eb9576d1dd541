"""The authorities to trust, and how to tell a TLS fault from a door that is away."""

import ssl

import httpx

from chiefbus_client._errors import UnreachableError


def authorities() -> ssl.SSLContext:
    """Made here, since a client that ignores the environment's proxy would ignore its certificates too."""
    try:
        return httpx.create_ssl_context()
    except OSError:
        raise ValueError("SSL_CERT_FILE cannot be read. Name a file of PEM certificates in it, or unset it.") from None


def tls_error(url: str, cause: BaseException | None) -> UnreachableError | None:
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "Name its authority in SSL_CERT_FILE, renew it, or use the host name that it is for."
            return UnreachableError(url, f"its TLS certificate is not trusted: {cause.verify_message}", advice)
        if type(cause) is ssl.SSLError:  # the other subclasses only say that a connection stalled or ended
            advice = "If the door has no TLS, begin its address with http://."
            return UnreachableError(url, "the TLS handshake failed", advice)
        cause = cause.__cause__ or cause.__context__
    return None
