"""Random operations, each done to the mounts and to the model."""

import os
import shutil
import threading
import time
from collections import Counter, deque, namedtuple
from contextlib import contextmanager
from errno import ECONNABORTED, EEXIST, EINVAL, EIO, ENOENT, ENOTCONN, ESTALE
from random import Random

from kit import model_looks as looks
from kit.cluster import pause
from kit.harness import eventually, run
from kit.model import Attempt, Shuffle
from kit.model_user import read_file, touch, write_text
from kit.model_witness import Witness, try_reading_at_once

JOBS = ["a", "b"]
MAPS = ["m1", "m2", "m9", "m10", "x"]
DRAFTS = ["d1.tmp", "d2.tmp"]
CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
ENDED = [EINVAL, ESTALE, EEXIST, ENOENT]
CUT_OFF = [ECONNABORTED, ENOTCONN]
MOST_OPEN = 6
TRACKER = 0
LEASE = 3  # seconds, with the default time-out

Reader = namedtuple("Reader", "node shuffle generation descriptor content")


def random_settings(random):
    settings = {
        "partitions": random.choice([1, 2, 3, 7]),
        "compress": random.choice(["lz4", "zstd", "none"]),
        "sync": random.random() < 0.2,
    }
    settings |= random.choice([{}, {"maps": random.randint(1, 4)}])
    settings |= random.choice(
        [{}, {"bypass_threshold": 1}, {"writer": "hash"}, {"writer": "hash", "consolidate": True}]
    )
    combining = {"combine": "count", "map_side_combine": random.random() < 0.5}
    return settings | random.choice([{}, {}, {"order": "key"}, combining])


def task_output(seed):
    """Now and then it is large enough to span several frames."""
    random = Random(seed)
    width = 4000 if random.random() < 0.05 else 12
    return b"".join(
        b"k%d\t%s\n" % (random.randrange(20), random.randbytes(width).hex().encode())
        for _ in range(random.randint(1, 60))
    )


@contextmanager
def undone_after(seconds, undo):
    """Undoes a fault on time, even if the body is waiting for just that."""
    timer = threading.Timer(seconds, undo)
    timer.start()
    try:
        yield
    finally:
        timer.join()


class Driver:
    """An operation returns False if it has nothing to work on."""

    def __init__(self, nodes, relays, user, seed):
        self.nodes, self.user, self.random = nodes, user, Random(seed)
        self.relays = relays  # by the worker that reaches the tracker through each
        self.shuffles = {}
        self.open = []  # pairs of a shuffle and an attempt that has descriptors
        self.readers = []
        self.history, self.done = deque(maxlen=60), Counter()
        weights = {
            self.create: 4, self.begin: 14, self.write: 10, self.misplace_write: 0.6,
            self.dup: 2, self.close: 14, self.append: 2, self.rename: 9, self.remove_draft: 2,
            self.remove_map: 5, self.remove_shuffle: 0.4, self.seal: 5, self.unseal: 1,
            self.look: 25, self.open_reader: 3, self.read_on: 6, self.remove_what_was_read: 0.5,
        }  # fmt: skip
        self.operations, self.weights = list(weights), list(weights.values())

    def step(self):
        while True:
            (operation,) = self.random.choices(self.operations, self.weights)
            if (self.shuffles or operation == self.create) and operation() is not False:
                self.done[operation.__name__] += 1
                return

    def note(self, *words):
        self.history.append(f"{self.done.total()}: {' '.join(map(str, words))}")

    def any_node(self):
        return self.random.randrange(len(self.nodes))

    def count_partners(self):
        """Those that a node has connections with."""
        return len(self.nodes) - 1

    def any_writer(self):
        return self.any_node()

    def new_settings(self):
        return random_settings(self.random)

    def any_shuffle(self):
        return self.random.choice(list(self.shuffles.values()))

    def any_draft(self):
        shuffle = self.any_shuffle()
        return shuffle, self.random.choice(list(shuffle.drafts.values()) or [None])

    def job(self, shuffle, node):
        return self.nodes[node].mount / shuffle.name

    def path(self, shuffle, attempt):
        return self.job(shuffle, attempt.node) / "map" / attempt.name

    def create(self):
        name, node = self.random.choice(JOBS), self.any_node()
        if name in self.shuffles:
            return False
        self.create_on(node, name, self.new_settings(), self.any_node())

    def create_on(self, node, name, settings, configuring_node):
        shuffle = self.shuffles[name] = Shuffle(name, settings, self.random.getrandbits(32))
        self.note("create", name, "on", node, shuffle.settings)
        if self.random.random() < 0.3:
            self.nodes[node].create(name, **shuffle.settings)
        else:
            lines = [f"{key}={value}\n".lower() for key, value in shuffle.settings.items()]
            self.user.do(os.mkdir, self.job(shuffle, node))
            self.user.do(write_text, self.job(shuffle, configuring_node) / "config", "".join(lines))
        return shuffle

    def remove_shuffle(self, shuffle=None):
        self.remove_shuffle_on(self.any_node(), shuffle or self.any_shuffle())
        looks.require_listing(self.user, self.nodes[self.any_node()].mount, self.root_listing())

    def remove_shuffle_on(self, node, shuffle):
        atomic = self.random.random() < 0.5
        self.note("shufflefs rm" if atomic else "rm -r", shuffle.name, "on", node)
        job = self.job(shuffle, node)
        done = run(*(["shufflefs", "rm"] if atomic else ["rm", "-r"]), job, check=False)
        assert done.returncode == 0, f"{done.stderr}: {looks.read_status(self.user, job)}"
        self.shuffles.pop(shuffle.name).remove()

    def root_listing(self):
        return [".node", *self.shuffles]

    def holds_open(self, shuffle, node, name):
        return any(s is shuffle and (a.node, a.name) == (node, name) for s, a in self.open)

    def begin(self):
        shuffle, node = self.any_shuffle(), self.any_writer()
        name = self.random.choice(self.random.choice([MAPS, DRAFTS]))
        if len(self.open) >= MOST_OPEN or self.holds_open(shuffle, node, name):
            return False
        # Few different outputs, so that racing attempts are often identical.
        attempt = Attempt(node, name, task_output(shuffle.seed + self.random.randrange(3)))
        self.note("open", shuffle.name, name, "on", node)
        code = shuffle.begin(attempt)
        descriptor = self.user.expect([code], os.open, self.path(shuffle, attempt), CREATE)
        if code == 0:
            attempt.descriptors.append(descriptor)
            self.open.append((shuffle, attempt))

    def append(self):
        shuffle, draft = self.any_draft()
        if not draft or draft.state != "live" or draft.descriptors or draft.refused:
            return False
        self.note("reopen", shuffle.name, draft.name, "on", draft.node)
        flags = os.O_WRONLY | os.O_APPEND
        draft.appends = True
        draft.descriptors.append(self.user.do(os.open, self.path(shuffle, draft), flags))
        self.open.append((shuffle, draft))

    def write_up_to(self, shuffle, attempt, end):
        data = attempt.plan[attempt.written : end]
        if not data or attempt.refused:
            return False
        self.note("write", shuffle.name, attempt.name, "on", attempt.node, "to byte", end)
        # A node may not have heard yet that its attempt was removed.
        codes = {"live": [0], "aborted": [0, *ENDED]}.get(attempt.state, ENDED)
        descriptor = self.random.choice(attempt.descriptors)
        if (count := self.user.expect(codes, os.write, descriptor, data)) is not None:
            assert count == len(data) or attempt.state != "live", "a short write"
        if attempt.state == "live":
            attempt.written = end

    def write(self):
        if not self.open:
            return False
        shuffle, attempt = self.random.choice(self.open)
        end = self.random.randint(attempt.written, len(attempt.plan))
        return self.write_up_to(shuffle, attempt, end)

    def misplace_write(self):
        shuffle, attempt = self.random.choice(self.open or [(None, None)])
        if not attempt or attempt.state != "live" or attempt.refused or attempt.appends:
            return False
        self.note("misplace a write to", shuffle.name, attempt.name, "on", attempt.node)
        self.user.expect([EINVAL], os.pwrite, attempt.descriptors[0], b"x\n", attempt.written + 1)
        shuffle.fail(attempt)

    def dup(self):
        if not self.open:
            return False
        shuffle, attempt = self.random.choice(self.open)
        self.note("dup", shuffle.name, attempt.name, "on", attempt.node)
        attempt.descriptors.append(self.user.do(os.dup, attempt.descriptors[0]))

    def close(self):
        if not self.open:
            return False
        shuffle, attempt = self.random.choice(self.open)
        last = len(attempt.descriptors) == 1
        # An empty map takes a second to commit by close.
        unfinished = 0.1 if attempt.written or attempt.is_draft else 0.005
        if last and self.random.random() > unfinished:
            self.write_up_to(shuffle, attempt, len(attempt.plan))
        self.note("close", shuffle.name, attempt.name, "on", attempt.node, "last" * last)
        codes = [0, *ENDED] if attempt.state == "aborted" else [0]
        if attempt.state == "failed":
            codes = ENDED
        elif attempt.state == "live" and not attempt.is_draft:
            codes.append(shuffle.verdict(attempt, attempt.name))
        self.user.expect(codes, os.close, attempt.descriptors.pop())
        if last:
            self.open.remove((shuffle, attempt))
        if not shuffle.removed and not attempt.is_draft:
            self.after_close(shuffle, attempt, last)

    def after_close(self, shuffle, attempt, last):
        if last and attempt.state == "live":
            shuffle.close(attempt)
        self.look(shuffle, looks.SETTLING)
        # Looks do not wait for an attempt that can change nothing; later operations could tell.
        job, writing = self.job(shuffle, attempt.node), sorted(shuffle.names_being_written())
        if last:
            eventually(lambda: looks.read_status(self.user, job)["writing"] == writing)

    def prepare_rename(self):
        shuffle, draft = self.any_draft()
        if not draft:
            return None
        if draft.descriptors and self.random.random() < 0.9:
            self.write_up_to(shuffle, draft, len(draft.plan))
        name = self.random.choice(MAPS)
        self.note("rename", shuffle.name, draft.name, "to", name, "on", draft.node)
        return shuffle, draft, name

    def rename(self):
        if not (choice := self.prepare_rename()):
            return False
        shuffle, draft, name = choice
        source = self.path(shuffle, draft)
        self.user.expect([shuffle.rename(draft, name)], os.rename, source, source.with_name(name))

    def remove_draft(self):
        shuffle, draft = self.any_draft()
        if not draft:
            return False
        self.note("unlink", shuffle.name, draft.name, "on", draft.node)
        self.user.do(os.unlink, self.path(shuffle, draft))
        shuffle.drop_draft(draft.node, draft.name)

    def remove_map(self):
        self.remove_map_on(self.any_node(), self.any_shuffle(), self.random.choice(MAPS))

    def remove_map_on(self, node, shuffle, name):
        codes = [0] if shuffle.knows(name) else [ENOENT]
        if (node, name) in shuffle.aborted:
            codes.append(0)
        self.note("unlink", shuffle.name, name, "on", node)
        self.user.expect(codes, os.unlink, self.job(shuffle, node) / "map" / name)
        shuffle.remove_map(name)

    def seal(self):
        shuffle, node = self.any_shuffle(), self.any_node()
        if not shuffle.maps and self.random.random() < 0.9:
            return False
        self.seal_on(node, shuffle)

    def seal_on(self, node, shuffle):
        self.note("seal", shuffle.name, "on", node)
        self.user.expect([shuffle.seal(node)], touch, self.job(shuffle, node) / "sealed")

    def unseal(self):
        self.unseal_on(self.any_node(), self.any_shuffle())

    def unseal_on(self, node, shuffle):
        self.note("unseal", shuffle.name, "on", node)
        # `rm -r` must be able to unlink the seal that removing the maps has lifted.
        codes = [0] if shuffle.sealed else [ENOENT] if shuffle.maps else [0, ENOENT]
        self.user.expect(codes, os.unlink, self.job(shuffle, node) / "sealed")
        if shuffle.sealed:
            shuffle.unseal()

    def look(self, shuffle=None, ways=looks.ALL):
        shuffle, node, way = (
            shuffle or self.any_shuffle(),
            self.any_node(),
            self.random.choice(ways),
        )
        self.note("look at", shuffle.name, way.__name__, "on", node)
        way(self.user, self.job(shuffle, node), shuffle, node, self.random)

    def open_reader(self):
        shuffle, node = self.any_shuffle(), self.any_node()
        if not shuffle.complete or shuffle.lost:
            return False
        if len(self.readers) >= MOST_OPEN:
            self.user.do(os.close, self.readers.pop(0).descriptor)
        number = self.random.randrange(shuffle.count)
        path = self.job(shuffle, node) / "reduce" / str(number)
        self.note("open", shuffle.name, "partition", number, "on", node)
        descriptor = self.user.do(os.open, path, os.O_RDONLY)
        content = shuffle.partition(number)
        self.readers.append(Reader(node, shuffle, shuffle.generation, descriptor, content))

    def read_on(self):
        if not self.readers:
            return False
        reader = self.random.choice(self.readers)
        shuffle, fd, size = reader.shuffle, reader.descriptor, len(reader.content)
        offset, length = self.random.randint(0, size), self.random.randint(1, size + 1)
        self.note("pread", shuffle.name, "on", reader.node, "fd", fd, offset, length)
        codes = [0]
        if shuffle.removed or shuffle.generation != reader.generation:
            codes.append(ESTALE)
        if shuffle.has_lost_maps:
            codes.append(EIO)
        expected = reader.content[offset : offset + length]
        while (found := self.user.expect(codes, os.pread, fd, length, offset)) is not None:
            # The kernel returns the pages that it has cached, and the error only on the next read.
            cut = len(codes) > 1 and 0 < len(found) < len(expected)
            looks.require_bytes(found, expected[: len(found)] if cut else expected, "pread")
            if not cut:
                break
            offset, length = offset + len(found), length - len(found)
            expected = expected[len(found) :]

    def commit_on(self, node, shuffle, name):
        """Its records are new, so that they cannot be taken for those of a removed map."""
        draft = Attempt(node, "whole.tmp", task_output(self.random.getrandbits(32)))
        self.note("commit", shuffle.name, name, "on", node)
        shuffle.begin(draft)
        source, draft.written = self.path(shuffle, draft), len(draft.plan)
        self.user.do(write_text, source, draft.plan.decode())
        self.user.expect([shuffle.rename(draft, name)], os.rename, source, source.with_name(name))

    def witness(self):
        """Has every node read from a shuffle, if one can be read."""
        readable = [each for each in self.shuffles.values() if each.maps and not each.lost]
        if not readable:
            return None
        shuffle = self.random.choice([each for each in readable if each.complete] or readable)
        name = self.random.choice(list(shuffle.maps))
        self.note("read", shuffle.name, name, "on every node")
        jobs = {node: self.job(shuffle, node) for node in range(len(self.nodes))}
        return Witness(self.user, jobs, shuffle, name, self.random)

    def take_away(self, witness, node):
        """Removes what was witnessed, and often puts something else in its place."""
        shuffle, name = witness.shuffle, witness.name
        remakes = self.random.random() < 0.5
        if shuffle.sealed and self.random.random() < 0.5:
            self.unseal_on(node, shuffle)
            return
        if self.random.random() < 0.7:
            self.remove_map_on(node, shuffle, name)
        else:
            self.remove_shuffle_on(node, shuffle)
            if remakes:
                shuffle = self.create_on(node, shuffle.name, shuffle.settings, node)
        if remakes:
            self.commit_on(node, shuffle, name)
            self.seal_on(node, shuffle)

    def hear(self, witness, **options):
        self.note("open it again on every node")
        witness.check(self.shuffles.get(witness.shuffle.name), **options)
        witness.release(range(len(self.nodes)))

    def remove_what_was_read(self):
        if not (witness := self.witness()):
            return False
        self.take_away(witness, self.any_writer())
        self.hear(witness)

    @contextmanager
    def paused(self, victim, seconds):
        self.note("pause", victim, f"for {seconds:.2f} s")
        pause(self.nodes[victim])
        with undone_after(seconds, self.nodes[victim].resume):
            yield

    @contextmanager
    def deafened(self, victim, seconds):
        self.note("drop every reply to", victim, f"for {seconds:.2f} s")
        relay = self.relays[victim]
        usual_loss, relay.loss = relay.loss, 1
        with undone_after(seconds, lambda: setattr(relay, "loss", usual_loss)):
            yield

    def remove_during(self, absence, victim, seconds, restarts_tracker=False):
        while not (witness := self.witness()):
            self.step()
        node = self.random.choice([n for n in range(len(self.nodes)) if n != victim])
        with absence(victim, seconds):
            if restarts_tracker:
                witness.release([TRACKER])
                self.restart(TRACKER)
                self.done["kill"] += 1
            self.take_away(witness, node)
            self.hear(witness, reading=try_reading_at_once)

    def pause_briefly(self):
        """The node's leases outlast the pause."""
        victim, seconds = self.any_node(), self.random.uniform(0.01, 0.3)
        if self.random.random() < 0.5:
            self.remove_during(self.paused, victim, seconds)
        else:
            with self.paused(victim, seconds):
                for _ in range(20):
                    self.step()
        self.done["short pause"] += 1

    def longer_than_a_lease(self):
        return LEASE + self.random.uniform(0.2, 0.6)

    def any_worker(self):
        return self.random.choice(list(self.relays))

    def pause_worker(self):
        self.remove_during(self.paused, self.any_worker(), self.longer_than_a_lease())
        self.done["long pause"] += 1

    def pause_tracker(self):
        self.remove_during(self.paused, TRACKER, self.longer_than_a_lease())
        self.done["long pause"] += 1

    def pause_worker_and_kill_tracker(self):
        """The new tracker does not know which leases the worker holds."""
        seconds = self.longer_than_a_lease()
        self.remove_during(self.paused, self.any_worker(), seconds, restarts_tracker=True)
        self.done["long pause"] += 1

    def deafen_worker(self):
        self.remove_during(self.deafened, self.any_worker(), self.longer_than_a_lease())
        self.done["deafening"] += 1

    def kill(self):
        """Kills a node and starts it again, often with a commit or a read under way."""
        victim = self.any_node()
        ways = [self.kill_idle, self.kill_in_commit, self.kill_in_commit, self.kill_in_read]
        if not self.shuffles or self.random.choice(ways)(victim) is False:
            self.kill_idle(victim)
        self.done["kill"] += 1
        for shuffle in self.shuffles.values():
            self.look(shuffle, [looks.status])

    def forget_node(self, victim, loses_files=False):
        for shuffle in self.shuffles.values():
            shuffle.crash(victim, loses_files)
        dead = [d for _, a in self.open if a.node == victim for d in a.descriptors]
        for descriptor in dead + [r.descriptor for r in self.readers if r.node == victim]:
            self.user.call(os.close, descriptor)
        self.open = [(shuffle, a) for shuffle, a in self.open if a.node != victim]
        self.readers = [reader for reader in self.readers if reader.node != victim]

    def kill_idle(self, victim):
        self.restart(victim, loses_files=self.random.random() < 0.3)

    def restart(self, victim, loses_files=False):
        self.note("kill", victim, "and delete its maps" * loses_files)
        self.nodes[victim].kill()
        if loses_files:
            for folder in (self.nodes[victim].store / "shuffles").iterdir():
                shutil.rmtree(folder)
        self.nodes[victim].start()
        self.forget_node(victim, loses_files)

    def kill_in_read(self, victim):
        shuffle, node = self.any_shuffle(), (victim + self.random.randint(1, 2)) % len(self.nodes)
        if not shuffle.complete or shuffle.lost:
            return False
        number = self.random.randrange(shuffle.count)
        self.note("kill", victim, "and read", shuffle.name, "partition", number, "on", node)
        self.nodes[victim].kill()
        self.user.begin(read_file, self.job(shuffle, node) / "reduce" / str(number))
        self.nodes[victim].start()
        code, found = self.user.finish()
        assert code == 0, f"the read did not wait for the node: {os.strerror(code)}"
        looks.require_bytes(found[1], shuffle.partition(number), "the partition")
        self.forget_node(victim)

    def kill_in_commit(self, victim):
        if not (choice := self.prepare_rename()):
            return False
        shuffle, draft, name = choice
        victim = self.random.choice([victim, draft.node])
        self.note("kill", victim, "meanwhile")
        source, due = self.path(shuffle, draft), shuffle.verdict(draft, name)
        self.user.begin(os.rename, source, source.with_name(name))
        time.sleep(self.random.random() * 0.004)
        self.nodes[victim].kill()
        # Otherwise the call could begin only on the new mount, or between the two.
        answer = self.user.finish() if victim == draft.node else None
        self.nodes[victim].start()
        code, _ = answer or self.user.finish()
        if code == due:
            shuffle.rename(draft, name)
        else:
            assert victim == draft.node and code in CUT_OFF, f"rename: {os.strerror(code)}"
            self.learn_outcome(shuffle, draft, name, due)
        self.forget_node(victim)

    def learn_outcome(self, shuffle, draft, name, due):
        """A commit that was cut off has happened wholly, or failed, or never begun."""
        status = looks.read_status(self.user, self.job(shuffle, draft.node))
        self.note("the outcome was", status)
        mended = name in shuffle.lost and name not in status["lost"]
        if due == 0 and (mended or status["maps_committed"] > len(shuffle.maps)):
            shuffle.rename(draft, name)
        elif name in status["failed"]:
            shuffle.note_failure(name)

    def remove_everything(self):
        for shuffle in list(self.shuffles.values()):
            self.remove_shuffle(shuffle)
        while self.open:
            self.close()
        while self.readers:
            self.user.do(os.close, self.readers.pop().descriptor)
