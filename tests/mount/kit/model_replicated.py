"""The model test's driver for nodes that keep replicas and elect their tracker in etcd."""

import shutil
import subprocess
from contextlib import contextmanager

from kit import model_looks as looks
from kit.etcd import tracker_among
from kit.harness import BINARY, eventually
from kit.model_driver import LEASE, Driver, undone_after

TIMEOUT = 20  # the nodes' --timeout
TERM = TIMEOUT // 5  # seconds for which etcd keeps a tracker that it does not hear from
STEPS_IN_A_DRAIN = 150


class ReplicatedDriver(Driver):
    """`hosts` has each node's host in the network. No fault here may lose a map with replicas."""

    def __init__(self, nodes, hosts, network, etcd, user, seed):
        super().__init__(nodes, {}, user, seed)
        self.hosts, self.network, self.etcd = hosts, network, etcd
        self.draining = None

    def new_settings(self):
        return super().new_settings() | {"replicas": self.random.choice([1, 2, 2, 2, 3])}

    def count_partners(self):
        return super().count_partners() + 1  # etcd

    def any_writer(self):
        return self.random.choice([n for n in range(len(self.nodes)) if n != self.draining])

    def tracker(self):
        return self.nodes.index(tracker_among(self.nodes))

    def any_worker(self):
        tracker = self.tracker()
        return self.random.choice([n for n in range(len(self.nodes)) if n != tracker])

    def longer_than_a_term(self):
        return max(TERM, LEASE) + self.random.uniform(0.2, 1.5)

    @contextmanager
    def cut_off(self, victim, seconds):
        self.note("cut off", victim, f"for {seconds:.2f} s")
        self.network.cut_off(self.hosts[victim])
        with undone_after(seconds, lambda: self.network.reconnect(self.hosts[victim])):
            yield

    def pause_tracker(self):
        self.remove_during(self.paused, self.tracker(), self.longer_than_a_term())
        self.done["long pause"] += 1

    def cut_off_tracker(self):
        self.remove_during(self.cut_off, self.tracker(), self.longer_than_a_term())
        self.done["partition"] += 1

    def cut_off_worker(self):
        self.remove_during(self.cut_off, self.any_worker(), self.longer_than_a_lease())
        self.done["partition"] += 1

    def kill_etcd_member(self):
        member = self.random.choice(self.etcd.members)
        self.note("kill", member.name)
        member.kill()
        for _ in range(50):
            self.step()
        member.start()
        self.etcd.await_members()
        self.done["etcd kill"] += 1

    def pause_etcd_quorum(self):
        paused = self.random.sample(self.etcd.members, 2)
        self.note("pause", *(member.name for member in paused))
        for member in paused:
            member.pause()
        with undone_after(self.longer_than_a_term(), lambda: [m.resume() for m in paused]):
            for _ in range(20):
                self.step()
        self.done["lost quorum"] += 1

    def all_have_replicas(self):
        return all(each.settings["replicas"] > 1 for each in self.shuffles.values())

    def await_repair(self):
        for shuffle in self.shuffles.values():
            job = self.job(shuffle, self.any_node())
            eventually(lambda j=job: not looks.read_status(self.user, j)["under_replicated"], 60)

    def kill_idle(self, victim):
        loses_files = self.all_have_replicas() and self.random.random() < 0.7
        self.restart(victim, loses_files)
        if loses_files:
            self.await_repair()
            self.done["repair"] += 1

    def forget_node(self, victim, loses_files=False):
        super().forget_node(victim, loses_files=False)

    def replace(self, victim):
        """Another machine takes its place."""
        self.note("destroy", victim)
        self.nodes[victim].kill()
        shutil.rmtree(self.nodes[victim].store)
        self.nodes[victim].start()
        self.forget_node(victim)

    def destroy(self):
        for shuffle in [each for each in self.shuffles.values() if each.settings["replicas"] == 1]:
            self.remove_shuffle(shuffle)
        for _ in range(40):
            self.step()
        if not self.all_have_replicas():
            return self.destroy()
        victim = self.any_node()
        name = self.nodes[victim].info()["id"]
        self.replace(victim)

        def is_alive():
            peers = self.nodes[self.tracker()].info()["peers"]
            return any(peer["id"] == name and peer["state"] == "alive" for peer in peers)

        eventually(lambda: not is_alive(), 3 * TIMEOUT)
        self.await_repair()
        self.done["destruction"] += 1

    def finish_writing_on(self, node):
        while any(attempt.node == node for _, attempt in self.open):
            self.close()
        while any(shuffle.drafts_on(node) for shuffle in self.shuffles.values()):
            self.remove_draft()

    def drain(self):
        """All other operations go on meanwhile. The node is then destroyed, or serves again."""
        victim = self.draining = self.any_node()
        self.note("drain", victim)
        words = [BINARY, "drain", self.nodes[victim].mount]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as command:
            try:
                for _ in range(STEPS_IN_A_DRAIN):
                    self.step()
                self.finish_writing_on(victim)
                assert command.wait(90) == 0, command.stderr.read()
            finally:
                command.kill()
        if self.random.random() < 0.7:
            self.replace(victim)
        else:
            subprocess.run([*words, "--cancel"], check=True, timeout=60)
            self.restart(victim)
        self.draining = None
        self.done["drain"] += 1
