"""An empty database for each measurement."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg


@contextmanager
def scratch_database(postgres_url: str | None, folder: Path) -> Iterator[str]:
    """Yield its URL. The database that `postgres_url` names may be a site's: it is not written."""
    if postgres_url is None:
        yield f"sqlite:///{folder / 'bench.sqlite3'}"
        return
    name = f"subactid_bench_{secrets.token_hex(4)}"
    parts = urlsplit(postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
