"""Nodes race to commit the same names with different records, each from a process of its own."""

import subprocess
import sys
import time
from pathlib import Path

SECONDS_PER_NAME = 0.02


def record(name, racer):
    return f"{name}\t{racer}\n".encode()


def keep_committing(job, racer):
    """Names come from the clock, so racers meet on them whatever has held one up."""
    while True:
        began = time.monotonic()
        name = f"m{int(began / SECONDS_PER_NAME)}"
        draft = job / "map" / f"{name}.tmp"
        try:
            draft.write_bytes(record(name, racer))
            draft.rename(job / "map" / name)
            outcome = "won"
        except FileExistsError:
            outcome = "lost"
        except OSError:
            outcome = "unknown"
        print(name, racer, outcome, began, time.monotonic(), flush=True)
        time.sleep(SECONDS_PER_NAME - time.monotonic() % SECONDS_PER_NAME)


class Race:
    """Runs within `with`, on the shuffle `race`, which must have one partition."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.logs = [node.mount.parent / "race" for node in nodes]

    def __enter__(self):
        self.racers = []
        for number, (node, log) in enumerate(zip(self.nodes, self.logs, strict=True)):
            with log.open("wb") as out:
                words = [sys.executable, __file__, node.mount / "race", str(number)]
                self.racers.append(subprocess.Popen(words, stdout=out))
        return self

    def __exit__(self, failure, *_):
        for racer in self.racers:
            racer.kill()
        # After a failure a node may be paused, and then holds its racer.
        for racer in [] if failure else self.racers:
            racer.wait(timeout=60)

    def tries(self, nodes):
        """Each is (name, racer, outcome, began, ended)."""
        text = (self.logs[self.nodes.index(node)].read_text() for node in nodes)
        rows = (line.split() for each in text for line in each.split("\n")[:-1])
        return [(*row[:3], float(row[3]), float(row[4])) for row in rows]

    def first_verdicts_after(self, moment, nodes):
        """When each of the nodes first had a verdict on a try begun later; None until all have."""
        ends = [
            [
                end
                for *_, outcome, began, end in self.tries([node])
                if began > moment and outcome != "unknown"
            ]
            for node in nodes
        ]
        return [each[0] for each in ends] if all(ends) else None

    def check(self, reader):
        """Whoever was told that it won is the only one, and its record is there."""
        maps = reader.mount / "race" / "map"
        tries = self.tries(self.nodes)
        winners = [(name, racer) for name, racer, outcome, *_ in tries if outcome == "won"]
        assert len(dict(winners)) == len(winners) > 0
        assert any(outcome == "lost" for _, _, outcome, *_ in tries)
        for name, racer in winners:
            assert (maps / name).read_bytes() == record(name, racer)


if __name__ == "__main__":
    keep_committing(Path(sys.argv[1]), sys.argv[2])
