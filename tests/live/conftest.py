import pytest

from subactid_mcp.testing import ControlPlane
from tests.live.workshop.support import workshop_site


@pytest.fixture(scope="session")
def live_plane():
    """A control plane for sites in other processes. It leaves this one's settings alone."""
    plane = ControlPlane(AUDIENCE="https://jira.internal").start()
    yield plane
    plane.stop()


@pytest.fixture(scope="session")
def workshop(tmp_path_factory, live_plane):
    with workshop_site(tmp_path_factory.mktemp("workshop"), live_plane) as site:
        yield site


@pytest.fixture(scope="session")
def workshop_servers(workshop):
    with workshop.serve("gunicorn") as wsgi, workshop.serve("uvicorn") as asgi:
        yield {"gunicorn": wsgi, "uvicorn": asgi}


@pytest.fixture(params=["gunicorn", "uvicorn"])
def workshop_server(request, workshop_servers):
    server = workshop_servers[request.param]
    start = len(server.process.stderr)
    yield server
    assert "Traceback" not in server.process.stderr[start:]
