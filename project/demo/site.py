"""The demo site's configuration, data and server. Everything it keeps is in .demo/."""

import logging
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

import django
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

from project.demo.humans import COLLEAGUE, HUMANS, YOU

STATE = Path(__file__).resolve().parents[2] / ".demo"
ADMIN = "admin"


def configure(issuer: str, audience: str) -> None:
    """Start Django on the demo's values, and leave them where manage.py finds them."""
    STATE.mkdir(mode=0o700, exist_ok=True)
    values = {
        "SUBACTID_ISSUER": issuer,
        "SUBACTID_AUDIENCE": audience,
        "SUBACTID_USER_FIELD": "username",
        "SECRET_KEY": _secret("secret-key", size=50),
        "ALLOWED_HOSTS": "127.0.0.1,localhost",
        "DATABASE_URL": f"sqlite:///{STATE.name}/db.sqlite3",
        "REQUIRE_HTTPS": "false",
        "DEBUG": "true",
    }
    env_file = STATE / "env"
    env_file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    # Over whatever the shell or .env holds, which may name a real database.
    os.environ.update(values, ENV_FILE=str(env_file), DJANGO_SETTINGS_MODULE="project.settings")
    django.setup()


def _secret(name: str, size: int) -> str:
    """Made once, so that a second run signs nobody out."""
    path = STATE / name
    if not path.exists():
        path.write_text(secrets.token_urlsafe(size))
    return path.read_text()


def fill_database() -> str:
    """Migrate, undo any edits that would spoil the tour, and return the admin's password."""
    # Models can be imported only after configure().
    from django.contrib.auth.models import User

    from subactid_mcp.models import ToolPolicy

    call_command("migrate", verbosity=0, skip_checks=False)
    call_command("loaddata", "sample_issues", verbosity=0)
    _add_humans()

    print("The policy:")
    _change_policy("allow search --scope jira:read")
    _change_policy("allow issues_retrieve --scope jira:read")
    _change_policy("allow comment --scope jira:comment --high-risk")
    _change_policy("allow issues_destroy --scope jira:write --high-risk --approval")
    toured = ["search", "issues_retrieve", "comment", "issues_destroy"]
    others = ToolPolicy.objects.exclude(name__in=toured)
    for policy in others.filter(kind="tool", enabled=True):
        _change_policy(f"deny {policy.name}")

    password = _secret("admin-password", size=12)
    rights = {"is_active": True, "is_staff": True, "is_superuser": True}
    admin, _ = User.objects.update_or_create(username=ADMIN, defaults=rights)
    if not admin.check_password(password):
        admin.set_password(password)
        admin.save()
    return password


def _add_humans() -> None:
    """The guard never creates a user, so each human needs one before their agent calls."""
    from django.contrib.auth.hashers import make_password
    from django.contrib.auth.models import User

    from project.tracker.models import Issue

    for sub in HUMANS:
        account = {"is_active": True, "password": make_password(None)}
        User.objects.update_or_create(username=sub, defaults=account)
    for key, title, sub in [
        ("PROJ-4", "Draft the release notes", YOU),
        ("PROJ-5", "Rotate the signing keys", COLLEAGUE),
    ]:
        owner = User.objects.get(username=sub)
        Issue.objects.update_or_create(key=key, defaults={"title": title, "owner": owner})


def _change_policy(arguments: str) -> None:
    print(f"  manage.py mcp_policy {arguments}", flush=True)
    call_command("mcp_policy", *arguments.split(), stdout=StringIO())


@contextmanager
def serve(port: int) -> Iterator[str]:
    """Run Django's development server on a thread, and yield its URL."""
    try:
        server = ThreadedWSGIServer(("127.0.0.1", port), WSGIRequestHandler)
    except OSError as error:
        print(f"Port {port} cannot be used ({error.strerror}), so the site takes a free one.")
        server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    with server:
        server.set_app(StaticFilesHandler(get_wsgi_application()))
        # A line for each request would bury the audit lines.
        logging.getLogger("django.server").setLevel(logging.ERROR)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
