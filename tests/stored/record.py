"""Writes the runs that a release stores. It must run on that release's code:

    git worktree add ../release 023c62c && make -C ../release .venv/with-dev
    ../release/.venv/bin/python -m tests.stored.record 023c62c

Each scenario runs once, and its SQLite database is dumped wherever a kill could leave it: in each
call, and before and after each checkpoint. It is also dumped at each pause and at the end. Further
runs end in a ModelError, one at each model call. Dumps share their SQL statements, by number.
"""

import json
import lzma
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

import mullover
from harness.endpoint import Endpoint, Error
from mullover import ModelError
from tests.stored.scenarios import (
    RELEASES,
    TASK,
    THREAD,
    World,
    approval,
    fixture,
    outcome,
    pauses_of,
)


class Recorder(SqliteSaver):
    def __init__(self, scenario, failing=None):
        super().__init__(sqlite3.connect(":memory:", check_same_thread=False))
        self.scenario, self.failing = scenario, failing
        self.finished, self.stops = [], []

    def stop(self, how, where="", pauses=()):
        with self.lock:
            dump = list(self.conn.iterdump())
        stop = {"how": how, "where": where, "finished": list(self.finished), "pauses": pauses}
        self.stops.append(stop | {"dump": dump})

    def put(self, config, checkpoint, metadata, new_versions):
        nested = " of a nested graph" if config["configurable"]["checkpoint_ns"] else ""
        where = f"checkpoint {metadata['step']}{nested}"
        # Until a run has begun, its settings are not stored.
        wanted = not self.scenario.slow and (nested or metadata["step"] > 0)
        if wanted and metadata["step"] > 1:
            self.stop("killed", f"before {where}")
        saved = super().put(config, checkpoint, metadata, new_versions)
        if wanted:
            self.stop("killed", f"after {where}")
        return saved

    def on_call(self, name):
        if len(self.finished) == self.failing:
            return Error(401)
        if name == self.scenario.slow:
            time.sleep(0.5)
        if self.scenario.slow in ("", name):
            self.stop("killed", f"in {name}")
        self.finished.append(name)
        return None

    def run(self):
        world = World(self.scenario, self.on_call)
        with Endpoint(world.reply) as endpoint, closing(self.conn):
            graph = world.graph(endpoint.model(), self)
            try:
                result = graph.invoke(TASK, THREAD, context=world.settings)
                while pauses := pauses_of(result):
                    self.stop("paused", result["__interrupt__"][0].value["kind"], pauses)
                    result = graph.invoke(approval(pauses, self.scenario), THREAD)
            except ModelError:
                return self.stop("failed", f"in call {self.failing}")
            self.stop("ended")
        return result


def record(scenario):
    whole = Recorder(scenario)
    result, stops = whole.run(), whole.stops
    assert (result["status"], result["answer"]) == ("done", scenario.answer), result
    for number, name in enumerate(() if scenario.slow else whole.finished):
        if name.split()[0] not in ("add", "numbers", "propose", "score"):
            (broken := Recorder(scenario, failing=number)).run()
            stops.append(broken.stops[-1])
    numbers = {}
    for stop in stops:
        stop["dump"] = [numbers.setdefault(line, len(numbers)) for line in stop["dump"]]
    return {"calls": whole.finished, "outcome": outcome(result), "stops": stops, "sql": [*numbers]}


if __name__ == "__main__":
    release, source = sys.argv[1], Path(mullover.__file__).parent
    if not subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=source, text=True).startswith(
        release
    ):
        sys.exit(f"This is not the code of commit {release}: run it with that commit's Python.")
    runs = {name: record(scenario) for name, scenario in RELEASES[release].items()}
    fixture(release).write_bytes(lzma.compress(json.dumps(runs).encode()))
    for name, run in runs.items():
        print(f"{name}: {len(run['calls'])} calls, {len(run['stops'])} stops")
