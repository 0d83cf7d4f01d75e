import pytest
from django.contrib.auth.models import User
from django.core.cache import cache

from subactid_mcp.users import ByField


@pytest.fixture
def users(configure):
    configure(USER_RESOLVER=ByField("username"))
    cache.clear()
    return {name: User.objects.create(username=name) for name in ("ann", "bob")}


@pytest.fixture
def ann(plane, users):
    return plane.client(sub="ann", scope="read")


@pytest.fixture
def bob(plane, users):
    return plane.client(sub="bob", scope="read")
