"""The checks on a token's form, header and signature. Claims are judged in `claims`."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jwt import PyJWK, PyJWTError

from subactid_mcp.refusals import Refusal

MAX_TOKEN_LENGTH = 8192
_ALGORITHM = "ES256"
_TYPE = "at+jwt"


@dataclass(frozen=True)
class UnverifiedToken:
    kid: str
    _claims: dict[str, Any] = field(repr=False)
    _signed: str = field(repr=False)
    _signature: str = field(repr=False)

    def verified_claims(self, key: PyJWK) -> dict[str, Any]:
        """The only way to the claims. The key sets the algorithm; the token never does."""
        signature = _decode(self._signature)
        if not signature or not key.Algorithm.verify(self._signed.encode(), key.key, signature):
            raise Refusal("invalid_signature")
        return self._claims


def check_length(unverified_token: str) -> None:
    if len(unverified_token) > MAX_TOKEN_LENGTH:
        raise Refusal("malformed_token", f"The token is over {MAX_TOKEN_LENGTH} characters long.")


def parse(unverified_token: str) -> UnverifiedToken:
    parts = unverified_token.split(".")
    if len(parts) != 3 or not all(parts):
        raise Refusal("malformed_token", "The token is not three non-empty parts.")
    header, claims = _decode_object(parts[0]), _decode_object(parts[1])
    if header is None or claims is None:
        raise Refusal("malformed_token", "The token's header and claims must be JSON objects.")
    if header.get("alg") != _ALGORITHM:
        raise Refusal("unsupported_algorithm")
    # The same keys sign other JWTs, which must not pass for access tokens.
    if header.get("typ") != _TYPE:
        raise Refusal("wrong_type")
    if "crit" in header:
        raise Refusal("malformed_token", "The token has a crit header.")
    kid = header.get("kid")
    if not isinstance(kid, str) or not kid:
        raise Refusal("unknown_key", "The token names no signing key (kid).")
    return UnverifiedToken(kid, claims, f"{parts[0]}.{parts[1]}", parts[2])


def signing_key(jwk: Mapping[str, Any]) -> PyJWK | None:
    """Return the key if it is a public P-256 key that is meant for signatures."""
    operations = jwk.get("key_ops", ["verify"])
    if (
        (jwk.get("kty"), jwk.get("crv")) != ("EC", "P-256")
        or jwk.get("use", "sig") != "sig"
        or jwk.get("alg", _ALGORITHM) != _ALGORITHM
        or not (isinstance(operations, list) and "verify" in operations)
        or "d" in jwk  # With its private half published, anyone can sign with it.
    ):
        return None
    try:
        return PyJWK(dict(jwk), _ALGORITHM)
    except (PyJWTError, ValueError, TypeError):
        return None


def _decode(part: str) -> bytes:
    """Decode base64url in its one canonical spelling. Any other gives no bytes."""
    try:
        raw = base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))
    except ValueError:
        return b""
    return raw if base64.urlsafe_b64encode(raw).decode().rstrip("=") == part else b""


def _decode_object(part: str) -> dict[str, Any] | None:
    try:
        value = json.loads(_decode(part).decode())
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
