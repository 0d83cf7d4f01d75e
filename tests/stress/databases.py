"""The two databases: how each is stopped, locked and filled, and what it has committed."""

import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg

TABLE = "subactid_mcp_auditevent"


class Database:
    _last_id = 0

    def take_rows(self):
        """Return the rows that were committed since the last time. No call may be under way."""
        query = f"SELECT id, event, decision, jti, sub, act FROM {TABLE} WHERE id > {self._last_id}"
        with closing(self.connect()) as connection:
            rows = connection.execute(query).fetchall()
        self._last_id = max((row[0] for row in rows), default=self._last_id)
        return [row[1:] for row in rows]

    @contextmanager
    def locked(self):
        with closing(self.connect()) as connection:
            connection.execute(self.lock)
            yield


class SQLite(Database):
    lock = "BEGIN EXCLUSIVE"

    def __init__(self, home):
        self._disk, self._mount, self._quota = home / "disk", home / "mount", home / "quota"
        self._disk.mkdir()
        self._mount.symlink_to(self._disk)
        self.url = f"sqlite:///{self._mount / 'db.sqlite3'}"

    def connect(self):
        return sqlite3.connect(self._disk / "db.sqlite3", timeout=30, isolation_level=None)

    @contextmanager
    def stopped(self):
        """There is no server to stop, so the file's directory goes away."""
        self._mount.unlink()
        try:
            yield
        finally:
            self._mount.symlink_to(self._disk)

    @contextmanager
    def full(self):
        """While this file exists, the site sets max_page_count on each connection."""
        self._quota.touch()
        try:
            yield
        finally:
            self._quota.unlink()


class PostgreSQL(Database):
    lock = f"BEGIN; LOCK TABLE {TABLE}"

    def __init__(self, home):
        self.url = os.environ["DATABASE_URL"]
        with self.connect() as connection:
            data, programs = connection.execute(
                "SELECT current_setting('data_directory'), setting"
                " FROM pg_config WHERE name = 'BINDIR'"
            ).fetchone()
        self._data, self._pg_ctl = Path(data), Path(programs, "pg_ctl")
        if not self._data.match(f"{tempfile.gettempdir()}/postgres-*/data"):
            raise SystemExit("This crashes its database, so it takes only scripts/with-postgres's.")

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    def _control(self, *arguments):
        subprocess.run(
            [self._pg_ctl, "--pgdata=data", "--silent", *arguments],
            cwd=self._data.parent,
            user=self._data.stat().st_uid,
            capture_output=True,
            check=True,
        )

    @contextmanager
    def stopped(self):
        """A crash: no checkpoint, and recovery from the write-ahead log."""
        self._control("stop", "--mode=immediate")
        try:
            yield
        finally:
            self._control("restart", "--log=log")

    @contextmanager
    def full(self):
        """The trigger is deferred, so the insert succeeds and its commit fails."""
        with self.connect() as connection:
            connection.execute(
                "CREATE FUNCTION quota() RETURNS trigger LANGUAGE plpgsql"
                " AS 'BEGIN RAISE disk_full; END';"
                f"CREATE CONSTRAINT TRIGGER quota AFTER INSERT ON {TABLE}"
                " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION quota()"
            )
            try:
                yield
            finally:
                connection.execute("DROP FUNCTION quota CASCADE")
