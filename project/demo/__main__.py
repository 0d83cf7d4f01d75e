"""Start a loopback control plane and the demo site, and drive them with the official MCP client."""

import argparse
import asyncio
import contextlib
import signal
import sys
import threading

from project.demo import site
from project.demo.humans import YOU
from project.demo.tour import take_tour
from project.demo.traffic import fill_log
from subactid_mcp.testing import ControlPlane

TOKEN_HOURS = 8
NEXT_STEPS = """
Admin      {url}/admin/
Username   {username}
Password   {password}

MCP URL    {url}/mcp
Token      {token}

The token works for {hours} hours, while this demo runs. Paste this into an MCP client's settings:

{{"mcpServers": {{"tracker": {{"type": "http", "url": "{url}/mcp", \
"headers": {{"Authorization": "Bearer {token}"}}}}}}}}

`close` is refused until you allow it, in the admin or from another terminal:

python3 manage.py mcp_policy allow close --scope jira:close

Each call's audit line appears below. Ctrl-C stops the demo."""


def port_number(text: str) -> int:
    if not 0 <= (port := int(text)) <= 65535:
        raise argparse.ArgumentTypeError("must be from 0 to 65535")
    return port


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "--once", action="store_true", help="exit after the calls, non-zero if one went wrong"
    )
    parser.add_argument(
        "--port", type=port_number, default=8000, help="8000 by default; any free one if taken"
    )
    options = parser.parse_args()

    with contextlib.ExitStack() as running:
        plane = ControlPlane(AUDIENCE="https://jira.internal").start()
        running.callback(plane.stop)
        site.configure(plane.issuer, plane.audience)
        password = site.fill_database()
        url = running.enter_context(site.serve(options.port))
        print(f"\nThe control plane is at {plane.issuer} and the site at {url}", flush=True)

        mcp_url = f"{url}/mcp"
        if not (asyncio.run(take_tour(mcp_url, plane)) and fill_log(mcp_url, plane)):
            print("\nA step went wrong: see FAILED above.", file=sys.stderr)
            return 1
        print("\nEvery step went as it should.", flush=True)
        if options.once:
            return 0

        token = plane.mint(
            sub=YOU,
            scope="jira:read jira:comment jira:close jira:write",
            agent="agent:demo",
            ttl=TOKEN_HOURS * 3600,
        )
        details = {"username": site.ADMIN, "password": password, "hours": TOKEN_HOURS}
        # Stop cleanly as a background job too, where the shell has SIGINT ignored.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            print(NEXT_STEPS.format(url=url, token=token, **details), flush=True)
            threading.Event().wait()
    return 0


if __name__ == "__main__":
    sys.exit(main())
