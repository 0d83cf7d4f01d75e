"""The verdict on the suite's results must be able to fail."""

import pytest

from tests.conformance import suite


def checks(*statuses):
    return [{"id": "check", "description": "Why.", "status": status} for status in statuses]


@pytest.mark.parametrize(
    ("statuses", "excepted", "expected"),
    [
        (["SUCCESS", "WARNING"], set(), []),
        (["FAILURE"], {"ping"}, []),
        (["SUCCESS", "FAILURE"], set(), ["ping: check: Why."]),
        ([], set(), ["ping: no check ran"]),
        (["SKIPPED"], set(), ["ping: no check ran"]),
        (["SUCCESS"], {"ping"}, ["ping passes, so it is no longer an exception."]),
    ],
)
def test_faults(statuses, excepted, expected):
    assert list(suite.faults({"ping": checks(*statuses)}, excepted)) == expected


def test_missing_node_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"needs Node 22 or later.*found: none"):
        suite.install()
