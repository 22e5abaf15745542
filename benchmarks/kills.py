"""Kills real processes with SIGKILL at random moments, and races pairs of them, while a reader polls.

python -m benchmarks.kills [KILLS] [RACES] [SEED] [UNDOINGS]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from datetime import date
from pathlib import Path

import pyarrow
from deltalake import DeltaTable, write_deltalake

import sparkcube

MONTHS = 4
QUICK_START = {"spark.master": "local[1]", "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def work(model):
    """The process that is killed. It waits for a line on stdin, so that a pair can start together."""
    cube = sparkcube.Cube.load(model, sparkcube.local_spark(QUICK_START))
    print("ready", flush=True)
    for line in sys.stdin:
        if line.strip() in ("publish", "rollback"):
            cube.history(1)  # so that the kill falls in the operation, and not in the JVM's warming up
            print("planned", flush=True)
            getattr(cube, line.strip())()
        else:
            cube.process(
                batch_size=1, hold=line.strip() == "hold", progress=lambda event: print(event.kind, flush=True)
            )
        print("finished", flush=True)


class Worker:
    def __init__(self, model):
        command = [sys.executable, "-m", "benchmarks.kills", "work", model]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )

    def until(self, word):
        """The events up to one of that kind."""
        seen = []
        for line in self.process.stdout:
            seen.append(line.strip())
            if seen[-1] == word:
                return seen
        raise AssertionError(f"the process ended before '{word}'")

    def start(self, command="process"):
        print(command, file=self.process.stdin, flush=True)

    def do(self, command):
        """Returns the seconds from its plan to its end."""
        self.start(command)
        self.until("planned")
        began = time.monotonic()
        self.until("finished")
        return time.monotonic() - began

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)  # its JVM too
        self.process.wait()


class Trial:
    """Each load moves an amount between months and appends to all, so any mix of two loads shows."""

    def __init__(self, folder):
        self.facts, self.store, self.model = folder / "facts", folder / "cubes", folder / "sales.yml"
        group = {
            "source": "./facts",
            "attributes": {"day": "day"},
            "partition_by": "day.month",
            "measures": {"total": "sum(amount)"},
        }
        self.model.write_text(json.dumps({"name": "sales", "store": "./cubes", "measure_groups": {"facts": group}}))
        self.truths, self.reads, self.wrong, self.stopping = [], 0, [], False

    def load(self):
        n = len(self.truths)
        days = [date(2026, month, 1) for month in range(1, MONTHS + 1)]
        write_deltalake(
            self.facts, pyarrow.table({"load": [n] * MONTHS, "day": days, "amount": [10 + n] * MONTHS}), mode="append"
        )
        if n:
            DeltaTable(self.facts).update(
                {"day": f"DATE '{days[1]}'"}, predicate=f"load = {n - 1} AND day = '{days[0]}'"
            )
        totals = Counter()
        for row in DeltaTable(self.facts).to_pyarrow_dataset().to_table().to_pylist():
            totals[row["day"]] += row["amount"]
        self.truths.append(dict(totals))

    def answer(self):
        return {
            row["day_month"]: row["total"]
            for row in sparkcube.open(self.store / "sales").query("total", "day.month").to_pylist()
        }

    def poll(self):
        while not self.stopping:
            try:
                found = self.answer()
            except sparkcube.SparkCubeError as error:
                found = error
            self.reads += 1
            self.wrong += [found] * (found not in self.truths)
            time.sleep(0.5)

    def commits(self):
        """Each load needs one for each month, so any more means that a finished batch was computed again."""
        return sum(DeltaTable(self.store / name).version() + 1 for name in ("sales", "_staging/sales"))


def kill_while_undoing(trial, survivor, rounds, random_):
    """Each round kills a `publish` and then a `rollback`. Returns how many had landed, and how many had not."""
    landed, length = Counter(), None
    for _ in range(rounds):
        trial.load()
        survivor.do("hold")
        for command, (old, new) in {"publish": trial.truths[-2:], "rollback": trial.truths[:-3:-1]}.items():
            victim = Worker(str(trial.model))
            victim.start(command)
            victim.until("planned")
            time.sleep(random_.uniform(0, 3 * (length or 3)))  # a new JVM is slower
            victim.kill()
            assert trial.answer() in (old, new)
            landed[command, trial.answer() == new] += 1
            if trial.answer() == old:
                length = survivor.do(command)
            assert trial.answer() == new
        survivor.do("process")
        assert trial.answer() == trial.truths[-2], "runs hold their work after a rollback"
        survivor.do("publish")
    return {f"{command} {'landed' if yes else 'had not'}": n for (command, yes), n in sorted(landed.items())}


def main(kills=20, races=5, seed=0, undoings=3):
    random_, start = random.Random(seed), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder))
        trial.load()
        pair = [Worker(str(trial.model)) for _ in range(2)]
        for worker in pair:
            worker.until("ready")
        length, losses, moments = pair[0].do("process"), 0, Counter()
        reader = threading.Thread(target=trial.poll, daemon=True)
        reader.start()
        try:
            for _ in range(races):
                trial.load()
                for worker in pair:
                    worker.start()
                losses += sum(worker.until("finished").count("retry") for worker in pair)
                assert trial.answer() == trial.truths[-1]
            for _ in range(kills):
                if trial.answer() == trial.truths[-1]:
                    trial.load()
                victim = pair.pop(0)
                pair.append(Worker(str(trial.model)))  # starts its JVM meanwhile
                victim.start()
                victim.until("planned")
                left = MONTHS * len(trial.truths) - trial.commits()
                time.sleep(random_.uniform(0, length * left / MONTHS))
                victim.kill()
                moments[MONTHS - (MONTHS * len(trial.truths) - trial.commits())] += 1
            pair[0].start()
            pair[0].until("finished")
            twice = trial.commits() - MONTHS * len(trial.truths)
            undone = kill_while_undoing(trial, pair[0], undoings, random_)
        finally:
            trial.stopping = True
            for worker in pair:
                worker.kill()
        reader.join()
        print(f"{2 * undoings} kills of publish and rollback: {undone}")
        print(
            f"{kills} kills, by batches done at death: {dict(sorted(moments.items()))}; {races} races, "
            f"{losses} lost commits planned again"
        )
        print(
            f"{len(trial.truths)} loads; {trial.reads} reads, {len(trial.wrong)} wrong or mixed; {twice} "
            f"batches computed twice; {time.monotonic() - start:.0f} s"
        )
        assert trial.answer() == trial.truths[-1] and not trial.wrong and not twice, trial.wrong[:3]


if __name__ == "__main__":
    work(sys.argv[2]) if sys.argv[1:2] == ["work"] else main(*map(int, sys.argv[1:]))
