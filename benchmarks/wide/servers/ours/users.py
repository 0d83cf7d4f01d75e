from collections.abc import Mapping
from typing import Any

from django.contrib.auth.models import User

USERNAME = "bench"


def resolve(claims: Mapping[str, Any]) -> User:
    """Every human is the one user, at the cost of a real look-up by a unique field."""
    return User.objects.get(username=USERNAME)
