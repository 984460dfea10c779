"""Other ways to read a folder over loopback. Each returns None if a program is missing."""

import os
from pathlib import Path
from shutil import which

from check import same_records
from context import Bench
from files import CORES, detach, drain, is_mounted, listing, settle, tree
from inputs import Dataset
from measure import Sample, Stopwatch, Trial
from process import free_port, run, service

SYSTEM_PATH = os.pathsep.join(
    [*os.get_exec_path(), "/usr/sbin", "/usr/lib/openssh", "/usr/libexec/openssh"]
)

NGINX_CONFIG = """
daemon off;
{user}
worker_processes {workers};
pid nginx.pid;
events {{}}
http {{
    access_log off;
    sendfile on;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        root "{root}";
    }}
}}
"""


def _listening(port: int) -> bool:
    # Connecting to find out would use up the one connection that socat accepts.
    return f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def sshfs(bench: Bench, data: Dataset, folder: Path) -> Trial | None:
    sftp_server = which("sftp-server", path=SYSTEM_PATH)
    if not (sftp_server and which("sshfs") and which("socat")):
        return None

    def trial(verify: bool) -> Sample:
        port = free_port()
        # There is no authentication, so it is read-only and takes a single connection.
        server = (f"TCP-LISTEN:{port},bind=127.0.0.1,nodelay", f"EXEC:{sftp_server} -R,nofork")
        with bench.scratch() as home, service("socat", *server, ready=lambda: _listening(port)):
            point = home / "mnt"
            point.mkdir()
            client = ("-f", "-o", f"ro,directport={port}", f"127.0.0.1:{folder}", point)
            with service("sshfs", *client, ready=lambda: is_mounted(point)):
                try:
                    settle(tree(folder), bench.work)
                    watch = Stopwatch()
                    drain(listing(point))
                    sample = Sample(watch.lap())
                    if verify:
                        same_records(data, listing(point))
                finally:
                    detach(point)
        return sample

    return trial


def nginx(bench: Bench, data: Dataset, folder: Path) -> Trial | None:
    program = which("nginx", path=SYSTEM_PATH)
    if not (program and which("curl")):
        return None

    def trial(verify: bool) -> Sample:
        port = free_port()
        # Under root the workers would become `nobody`, who cannot enter the work folder.
        user = "user root;" if os.geteuid() == 0 else ""
        urls = [f"http://127.0.0.1:{port}/{path.name}" for path in tree(folder)]
        fetch = ("xargs", "-0", f"-P{CORES}", "-n1", "curl", "-q", "-fsS", "--noproxy", "*")
        with bench.scratch() as home:
            config = home / "nginx.conf"
            config.write_text(NGINX_CONFIG.format(user=user, workers=CORES, port=port, root=folder))
            options = ("-p", home, "-c", config, "-e", "stderr")
            with service(program, *options, ready=lambda: _listening(port)):
                settle(tree(folder), bench.work)
                watch = Stopwatch()
                run(*fetch, "-o", os.devnull, items=urls)
                sample = Sample(watch.lap())
                if verify:
                    run(*fetch, "--create-dirs", "--output-dir", home / "got", "-O", items=urls)
                    same_records(data, tree(home / "got"))
        return sample

    return trial
