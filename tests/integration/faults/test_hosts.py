"""Three hosts in network namespaces of this test's own, joined by a bridge in a fourth."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from freeride.cli.ranks import find_launcher

HOSTS = [f"freeride{os.getpid()}{letter}" for letter in "abc"]
HEAD = f"freeride{os.getpid()}head"
SUBNET = "10.77.0"
# Stands in for ssh: the first argument is the host, the rest a shell command.
REMOTE_SHELL = """#!/bin/sh
host=$1; shift
exec ip netns exec "$host" unshare -u sh -c "hostname $host; $*"
"""


def run_ip(namespace, arguments):
    command = ["ip", "-n", namespace, *arguments.split()]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Cluster:
    def __init__(self, directory):
        self.remote_shell = directory / "remote-shell"
        self.remote_shell.write_text(REMOTE_SHELL)
        self.remote_shell.chmod(0o755)
        run_ip(HEAD, "link add switch type bridge")
        self._configure(HEAD, "switch", 1)
        for index, host in enumerate(HOSTS):
            run_ip(HEAD, f"link add port{index} type veth peer name eth0 netns {host}")
            run_ip(HEAD, f"link set port{index} master switch up")
            self._configure(host, "eth0", index + 2)

    def _configure(self, namespace, device, index):
        run_ip(namespace, f"addr add {SUBNET}.{index}/24 dev {device}")
        run_ip(namespace, f"link set {device} up")
        run_ip(namespace, "link set lo up")

    def start(self, arguments, directories):
        """One rank on each host, each in its directory."""
        command = ["ip", "netns", "exec", HEAD, find_launcher(), "-hosts", ",".join(HOSTS)]
        command += ["-launcher", "rsh", "-launcher-exec", self.remote_shell]
        command += ["-localhost", f"{SUBNET}.1", "-genv", "UCX_TLS", "tcp,self"]
        for directory in directories:
            command += [
                "-n",
                1,
                "-wdir",
                directory,
                sys.executable,
                "-m",
                "freeride",
                *arguments,
                ":",
            ]
        return subprocess.Popen(
            [*map(str, command[:-1])], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def run(self, arguments, directories):
        """Return the run's statistics, after checking that its messages crossed the links."""
        before = self.count_bytes_sent()
        job = self.start([*arguments, "--stats", "stats.json", "--threads", 1], directories)
        errors = job.communicate(timeout=90)[1]
        assert job.returncode == 0, errors
        stats = json.loads((directories[0] / "stats.json").read_text())
        assert stats["ranks"] == len(HOSTS)
        assert self.count_bytes_sent() - before > stats["bytes_communicated"] > 0
        return stats

    def count_bytes_sent(self):
        links = [json.loads(run_ip(host, "-json -statistics link show eth0"))[0] for host in HOSTS]
        return sum(link["stats64"]["tx"]["bytes"] for link in links)

    def list_process_ids(self):
        listings = [subprocess.getoutput(f"ip netns pids {name}") for name in (HEAD, *HOSTS)]
        return [int(pid) for listing in listings for pid in listing.split()]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if "HYDRA" not in subprocess.getoutput(f"{find_launcher()} --version"):
        pytest.skip("written for MPICH's launcher")
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", HEAD]).returncode:
        pytest.skip("cannot make network namespaces")
    try:
        for host in HOSTS:
            subprocess.run(["ip", "netns", "add", host], check=True)
        yield Cluster(tmp_path_factory.mktemp("cluster"))
    finally:
        for name in (HEAD, *HOSTS):
            for pid in subprocess.getoutput(f"ip netns pids {name} 2>/dev/null").split():
                psutil.Process(int(pid)).kill()
            subprocess.run(["ip", "netns", "delete", name])


def test_shared_files(cluster, tmp_path, workloads, plugin):
    arguments = workloads.get_arguments(plugin)
    stats = cluster.run(arguments, [tmp_path] * 3)
    assert workloads.read_output(plugin, tmp_path) == workloads.get_expected_output(plugin)
    assert max(rank["bytes_read"] for rank in stats["by_rank"]) < 0.6 * stats["bytes_read"]


def split_into_directories(path, directories):
    if path.suffix == ".dat":
        lines = np.array(path.read_text().splitlines(keepends=True), object)
        for directory, part in zip(
            directories, np.array_split(lines, len(directories)), strict=True
        ):
            (directory / path.name).write_text("".join(part))
    elif path.suffix == ".npy":
        for directory, part in zip(
            directories, np.array_split(np.load(path), len(directories)), strict=True
        ):
            np.save(directory / path.name, part)
    else:
        table = pq.read_table(path)
        rows = -(-len(table) // len(directories))
        for index, directory in enumerate(directories):
            pq.write_table(table.slice(index * rows, rows), directory / path.name)


def test_each_hosts_own_files(cluster, tmp_path, workloads, plugin):
    directories = [tmp_path / host for host in HOSTS]
    for directory in directories:
        directory.mkdir()
    arguments = workloads.get_arguments(plugin)
    split_into_directories(Path(arguments[2]), directories)
    arguments[2] = Path(arguments[2]).name
    cluster.run([*arguments, "--own-files"], directories)
    output, expected = (
        workloads.read_output(plugin, directories[0]),
        workloads.get_expected_output(plugin),
    )
    if plugin == "kmeans":
        # Its seeds follow the chunks, and here the hosts' parts are the chunks.
        assert output.count(b"\n") == expected.count(b"\n")
    else:
        assert output == expected


def test_a_cut_link_ends_the_job(cluster, tmp_path):
    (tmp_path / "pids").mkdir()
    np.save(tmp_path / "rows.npy", np.ones((9, 1)))
    stall = ["run", Path(__file__).with_name("fault_injector.py"), "rows.npy", "--fault", "stall"]
    job = cluster.start([*stall, "--timeout", 4], [tmp_path] * 3)
    while job.poll() is None and len(list((tmp_path / "pids").iterdir())) < 3:
        time.sleep(0.05)
    # Ranks that are only busy must outlive the timeout.
    with pytest.raises(subprocess.TimeoutExpired):
        job.wait(timeout=7)
    run_ip(HEAD, "link set port2 nomaster")
    try:
        errors = job.communicate(timeout=60)[1]
    finally:
        run_ip(HEAD, "link set port2 master switch")
    assert job.returncode != 0
    # Either side of the cut may notice first.
    assert re.search(
        "Rank (0 has received no heartbeat from rank 2|2 has received no heartbeat from rank 1)",
        errors,
    )
    while cluster.list_process_ids():
        time.sleep(0.1)
