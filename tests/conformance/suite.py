"""Install and run the official suite, and judge what it found."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.live.harness import run

HERE = Path(__file__).parent
PACKAGE = HERE / "node_modules" / "@modelcontextprotocol" / "conformance"
NODE = 22

# For each version, the scenarios in which a server sends a request and waits for the answer on
# another connection. That takes a session.
NEED_SESSIONS = {
    "2026-07-28": set(),
    "2025-11-25": {
        "tools-call-sampling",
        "tools-call-elicitation",
        "elicitation-sep1034-defaults",
        "elicitation-sep1330-enums",
    },
}


def install():
    found = run("node", "--version").strip() if shutil.which("node") else "none"
    if found == "none" or int(found[1:].split(".")[0]) < NODE or not shutil.which("npm"):
        sys.exit(f"The suite needs Node {NODE} or later, and npm, on PATH. Node found: {found}.")
    lock, installed = HERE / "package-lock.json", HERE / "node_modules" / "installed-lock.json"
    if not installed.exists() or installed.read_bytes() != lock.read_bytes():
        run("npm", "ci", "--ignore-scripts", "--no-audit", cwd=HERE, timeout=300)
        shutil.copy(lock, installed)


def required(version):
    text = (PACKAGE / "requirements" / f"{version}.yaml").read_text()
    return re.search(r"^server:\n((?:  - \S+\n)+)", text, re.MULTILINE)[1].split()[1::2]


def run_scenarios(url, version):
    """Return the checks of each required scenario: none, if it did not run."""
    with tempfile.TemporaryDirectory() as output:
        options = ["--url", url, "--requirements", version, "--output-dir", output]
        command = ["node", PACKAGE / "dist" / "index.js", "server", *options]
        # Its exit status cannot tell the expected failures from others.
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        results = {
            re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: path.read_bytes()
            for path in Path(output).glob("*/checks.json")
        }
    if not results:
        sys.exit(f"The suite ran nothing:\n{done.stdout}{done.stderr}")
    return {name: json.loads(results.get(name, "[]")) for name in required(version)}


def passed(checks):
    statuses = {check["status"] for check in checks}
    return "FAILURE" not in statuses and bool(statuses & {"SUCCESS", "WARNING"})


def described(checks, status):
    return [
        f"{check['id']}: {check.get('errorMessage') or check['description']}"
        for check in checks
        if check["status"] == status
    ]


def faults(results, excepted):
    for name, checks in results.items():
        if name in excepted and passed(checks):
            yield f"{name} passes, so it is no longer an exception."
        elif name not in excepted and not passed(checks):
            yield f"{name}: {'; '.join(described(checks, 'FAILURE')) or 'no check ran'}"
