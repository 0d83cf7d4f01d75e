"""An ES256 key that signs whatever it is given, so that tests can make bad tokens too."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from jwt.utils import base64url_decode, base64url_encode

_ES256 = ECAlgorithm(ECAlgorithm.SHA256)


class SigningKey:
    def __init__(self) -> None:
        self.kid = f"key_{secrets.token_hex(8)}"
        self._private = ec.generate_private_key(ec.SECP256R1())

    def public_jwk(self) -> dict[str, Any]:
        jwk = _ES256.to_jwk(self._private.public_key(), as_dict=True)
        return {**jwk, "kid": self.kid, "use": "sig", "alg": "ES256"}

    def sign(self, claims: Mapping[str, Any], headers: Mapping[str, Any]) -> str:
        header = {"alg": "ES256", "typ": "at+jwt", "kid": self.kid, **headers}
        signed = b".".join(map(_encode, (header, claims)))
        return (signed + b"." + base64url_encode(_ES256.sign(signed, self._private))).decode()

    def has_signed(self, token: str) -> bool:
        signed, _, signature = token.encode().rpartition(b".")
        try:
            return _ES256.verify(signed, self._private.public_key(), base64url_decode(signature))
        except ValueError:
            return False


def read_claims(token: str) -> dict[str, Any]:
    claims: dict[str, Any] = json.loads(base64url_decode(token.split(".")[1]))
    return claims


def _encode(members: Mapping[str, Any]) -> bytes:
    present = {name: value for name, value in members.items() if value is not None}
    return base64url_encode(json.dumps(present, separators=(",", ":")).encode())
