"""Runs a function of `measure` on the demo site, with a database of the caller's choice."""

import multiprocessing
import os
import secrets
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any

import django


def environment(database_url: str) -> dict[str, str]:
    return {
        "DJANGO_SETTINGS_MODULE": "benchmarks.admin.settings",
        "ENV_FILE": os.devnull,
        "SUBACTID_ISSUER": "https://subactid.example",
        "SUBACTID_AUDIENCE": "https://jira.internal",
        "SECRET_KEY": secrets.token_urlsafe(50),
        "ALLOWED_HOSTS": "testserver",
        "DATABASE_URL": database_url,
        "REQUIRE_HTTPS": "false",
        "DEBUG": "false",
    }


def _run_step(step: str, size: int, database_url: str) -> Any:
    os.environ.update(environment(database_url))
    django.setup()
    return getattr(import_module("benchmarks.admin.measure"), step)(size)


def in_new_process(step: str, size: int, database_url: str) -> Any:
    """So that no step inherits another's settings, caches or peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run_step, step, size, database_url).result()
