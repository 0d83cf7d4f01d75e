"""Each fault, as a function that inflicts it on a trial."""

import os
import signal
import time
from contextlib import nullcontext
from functools import partial

from subactid_mcp.testing.signing import SigningKey
from tests.stress.calls import EVERY, INTROSPECTED, LONG, PLAIN, RANDOM_KID, Kind
from tests.stress.limits import KEY_LIFE, MAX_GROWTH_MB, PLANE_TIMEOUT, WORKERS
from tests.stress.traffic import LOST
from tests.tokens.support import KEYS, raw, reply

# Each bad answer says yes, so a server that accepted one would let a revoked token in.
_YES = b'{"active": true}'
_TRICKLE = raw(b"HTTP/1.1 200 OK\r\n\r\n" + _YES, then_trickle=b" " * 100 * PLANE_TIMEOUT)
_HUGE = reply(_YES + b" " * (16 << 20))


def no_keys_yet(trial):
    trial.excuses = {"503 keys_unavailable"}
    trial.excused = trial.barred = EVERY
    with trial.plane.down(), trial.traffic.flowing():
        trial.hold(nullcontext())


def killed_workers(trial):
    trial.excuses, trial.excused, trial.replaces_workers = {LOST}, EVERY, True
    killed = set()
    with trial.traffic.flowing():
        for _ in range(trial.size.kills):
            trial.traffic.reaches(trial.server.workers)
            for worker in sorted(trial.server.workers())[: WORKERS - 1]:
                os.kill(worker, signal.SIGKILL)
                killed.add(worker)
                time.sleep(0.05)
    trial.require(killed, "no worker was killed")
    trial.notes.append(f"{len(killed)} killed")


def broken_database(how, trial):
    trial.excuses = {f"503 {part}_unavailable" for part in ("audit", "policy", "database")}
    trial.excused = EVERY
    trial.settling = 1.1 if how == "full" else 0
    trial.hold_under_load(getattr(trial.database, how)())


def closed_stderr(trial):
    trial.loses_lines = True
    trial.hold_under_load(trial.server.stderr.closed())


def crowded_stderr(trial):
    with trial.server.stderr.backed_up():
        trial.traffic.flood(LONG, 400)


def broken_plane(answer, trial):
    trial.excuses = {"200 introspection_unavailable", "503 introspection_unavailable"}
    trial.excused = trial.barred = INTROSPECTED
    # A call that waited for a refresh of the keys took the whole timeout.
    trial.slowest_local_call = PLANE_TIMEOUT
    fetches = trial.plane.count(KEYS)
    trial.hold_under_load(trial.plane.answering(answer) if answer else trial.plane.down())
    trial.require(not answer or trial.plane.count(KEYS) > fetches, "the keys never fell due")


def rotating_keys(trial):
    plane, old, new = trial.plane, trial.plane.key, SigningKey()
    remembered = plane.sign("remembered")
    before = PLAIN._replace(sign=lambda plane, jti: remembered)
    after = Kind("of a withdrawn key", "plain", "401 unknown_key", before.sign)
    with trial.traffic.flowing():
        plane.publish(old.public_jwk(), new.public_jwk())
        time.sleep(0.5)
        plane.key = new
        for _ in range(10 * WORKERS):
            trial.traffic.send([before])
        time.sleep(0.5)
        plane.publish(new.public_jwk())
        time.sleep(KEY_LIFE + 0.5)
        trial.traffic.reaches(trial.server.workers)
        time.sleep(0.5)
        for _ in range(10 * WORKERS):
            trial.traffic.send([after])


def flood(kind, trial):
    memory, fetches, started = trial.server.megabytes(), trial.plane.count(KEYS), time.monotonic()
    trial.traffic.flood(kind, trial.size.tokens)
    seconds, fetches = time.monotonic() - started, trial.plane.count(KEYS) - fetches
    growth = max(now - memory.get(pid, 0) for pid, now in trial.server.megabytes().items())
    trial.require(growth <= MAX_GROWTH_MB, f"a worker grew by {growth:.0f} MB")
    # In each life of the keys, a worker may fetch once as they fall due and once for a new kid.
    trial.require(fetches <= WORKERS * 2 * (seconds / KEY_LIFE + 1), "too many key fetches")
    # A row a minute from each worker, for each of unknown_key and invalid_signature.
    trial.most_rows_from_strangers = WORKERS * 2 * (seconds // 60 + 2)
    trial.notes += [f"{growth:+.0f} MB", f"{fetches} key fetches"]


# The first needs workers that have never had keys.
FAULTS = {
    "plane down at start": no_keys_yet,
    "kill -9": killed_workers,
    "database stopped": partial(broken_database, "stopped"),
    "database locked": partial(broken_database, "locked"),
    "database full": partial(broken_database, "full"),
    "stderr closed": closed_stderr,
    "stderr backed up": crowded_stderr,
    "plane down": partial(broken_plane, None),
    "plane slow": partial(broken_plane, reply(_YES, delay=2 * PLANE_TIMEOUT)),
    "plane trickling": partial(broken_plane, _TRICKLE),
    "plane 429": partial(broken_plane, reply(_YES, 429, {"Retry-After": 1})),
    "plane rubbish": partial(broken_plane, reply(_YES + b"\xff<html>")),
    "plane huge body": partial(broken_plane, _HUGE),
    "keys rotating": rotating_keys,
    "bad tokens": partial(flood, RANDOM_KID),
    "good tokens": partial(flood, PLAIN),
}
