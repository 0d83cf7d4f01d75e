import pytest

from subactid_mcp.testing import ControlPlane


@pytest.fixture(scope="session")
def live_plane():
    """A control plane for sites in other processes. It leaves this one's settings alone."""
    plane = ControlPlane(AUDIENCE="https://jira.internal").start()
    yield plane
    plane.stop()
