"""Compares a trial's calls with the handlers' own notes, the rows and the lines."""

import json
import math
from collections import Counter

from tests.stress.calls import LOCAL, SERVED
from tests.stress.plane import AGENT, human_of

VIOLATIONS = ("no row", "wrongly allowed", "wrong answer", "waited", "bad lines", "not recovered")


def judge(trial, recovered_at):
    """Return the table's counts. `recovered_at` is when every worker served again, or None."""
    calls, runs, rows = trial.traffic.calls, trial.server.take_runs(), trial.database.take_rows()
    ran, tokens = Counter(call for call, _ in runs), Counter(jti for _, jti in runs)
    recorded = Counter(
        jti
        for event, decision, jti, sub, act in rows
        if (event, decision, sub, act) == ("tool.call", "allow", human_of(jti), AGENT)
    )
    wrong = Counter(
        f"{call.kind.name} got {call.answer}"
        for call in calls
        if not _is_right(trial, call, ran[call.id], recovered_at or math.inf)
    )
    trial.problems += [f"{count} x {what}" for what, count in wrong.most_common(5)]
    if trial.most_rows_from_strangers < math.inf:
        strangers = sum(event == "request" and not sub for event, _, _, sub, _ in rows)
        trial.require(strangers <= trial.most_rows_from_strangers, "too many rows from strangers")
        trial.notes.append(f"{strangers} rows from strangers")
    return {
        "calls": len(calls),
        "outage": sum(call.answer in trial.excuses for call in calls),
        "runs": len(runs),
        "rows": recorded.total(),
        "no row": (tokens - recorded).total(),
        "wrongly allowed": sum(ran[call.id] > _may_run(trial, call) for call in calls),
        "wrong answer": wrong.total(),
        "waited": sum(
            call.kind in LOCAL and call.ended - call.started >= trial.slowest_local_call
            for call in calls
        ),
        "bad lines": _bad_lines(trial, runs, recovered_at or math.inf),
        "not recovered": int(recovered_at is None),
    }


def _may_run(trial, call):
    during = trial.began <= call.started and call.ended <= trial.ended
    return call.kind.answer == SERVED and not (during and call.kind in trial.barred)


def _is_right(trial, call, runs, recovered_at):
    if call.answer == call.kind.answer:
        return call.answer != SERVED or runs == 1
    refused_yet_ran = runs and "unavailable" in call.answer
    excused = call.answer in trial.excuses and call.kind in trial.excused
    return excused and call.started < recovered_at and not refused_yet_ran


def _bad_lines(trial, runs, recovered_at):
    """Count the audit lines that are not whole, and the runs that have no line."""
    logged, torn = Counter(), 0
    for line in trial.server.stderr.take_lines():
        if b'{"event"' in line:
            try:
                event = json.loads(line)
            except ValueError:
                torn += 1
            else:
                logged[event.get("jti")] += event.get("decision") == "allow"
    since = recovered_at if trial.loses_lines else 0
    due = {call.id for call in trial.traffic.calls if call.started >= since}
    return torn + (Counter(jti for call, jti in runs if call in due) - logged).total()
