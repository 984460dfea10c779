"""A Slurm of two nodes, `a` and `b`, that lives in namespaces of its own, with only loopback."""

import shutil

import pytest

from kit.harness import run

CONFIGURATION = """
ClusterName=test
SlurmctldHost=a
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,step_retry_time=1
MailProg=/bin/true
StateSaveLocation={home}/state
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmdSpoolDir={home}/spool-%n
NodeName=a NodeHostname=a Port=6821 CPUs=1 RealMemory=4096
NodeName=b NodeHostname=b Port=6822 CPUs=1 RealMemory=4096
PartitionName=all Nodes=a,b Default=YES
"""

# Each node sees a $TMPDIR of its own. Other tests' mounts are dropped, so that they can end.
SCRIPT = """
set -eu
home=$1 batch=$2
for point in $(awk '$3 ~ /^fuse/ { print $2 }' /proc/self/mounts); do
    umount --no-canonicalize --internal-only --lazy "$point" || true
done
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with only 127.0.0.1, Slurm's look-ups find nothing
hostname a
mount --bind "$home/hosts" /etc/hosts
mount -t tmpfs tmpfs /run
export SLURM_CONF=$home/slurm.conf TMPDIR=$home/tmp PATH=$PATH:/usr/sbin
slurmctld -D > "$home/slurmctld.log" 2>&1 &
until scontrol ping > /dev/null 2>&1; do kill -0 $!; sleep 0.1; done
for node in a b; do
    unshare --mount --uts sh -ec 'hostname $0; mount --bind "$TMPDIR-$0" "$TMPDIR"
        exec slurmd -D -N $0' $node > "$home/$node.log" 2>&1 &
done
until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do kill -0 $!; sleep 0.1; done
sbatch --nodes=2 --output="$home/job.log" "$batch"
until [ -z "$(squeue -h -t pending,configuring,running)" ]; do sleep 0.2; done
scontrol show job | grep -q 'JobState=COMPLET.*' && scontrol show job | grep -q ExitCode=0:0
"""

# Whatever still runs in them ends with the script.
NAMESPACES = [
    "unshare",
    "--net",
    "--uts",
    "--ipc",
    "--pid",
    "--mount-proc",
    "--fork",
    "--kill-child",
]


def run_batch(home, batch, **options):
    """Runs a batch script on both nodes, requires it to succeed, and returns what it printed."""
    if not all(shutil.which(p, path="/usr/bin:/usr/sbin") for p in ("slurmctld", "slurmd", "srun")):
        pytest.skip("Slurm is not installed")
    if run(*NAMESPACES, "true", check=False).returncode != 0:
        pytest.skip("namespaces cannot be made")
    for folder in ("state", "tmp", "tmp-a", "tmp-b"):
        (home / folder).mkdir(parents=True)
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
    # Nothing uses it. Left to choose, slurmd would ask systemd for a control group.
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (home / "hosts").write_text("127.0.0.1 localhost\n127.0.0.1 a\n127.0.0.2 b\n")
    (home / "batch").write_text(batch)
    words = ["timeout", "-s", "KILL", 100, *NAMESPACES, "bash", "-c", SCRIPT, "slurm", home]
    done = run(*words, home / "batch", check=False, timeout=110, **options)
    logs = "\n".join(f"{log.name}:\n{log.read_text()[-2500:]}" for log in home.glob("*.log"))
    assert done.returncode == 0, f"{done.stderr.decode()}\n{logs}"
    return (home / "job.log").read_text()
