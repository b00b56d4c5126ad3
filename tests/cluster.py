"""A real Dask scheduler and worker processes, reachable from this machine only."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

# With no host, Dask would look for this machine's address by routing to a public one.
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass
class Cluster:
    address: str
    workers: list[subprocess.Popen]


@contextmanager
def start_cluster(folder, workers):
    """Workers have one thread each, and nothing restarts one that dies."""
    from distributed import Client

    def start(*arguments):
        command = [sys.executable, "-m", *map(str, arguments), *_LOCAL]
        with open(folder / f"dask-{len(processes)}.log", "wb") as log:
            processes.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder))

    processes, contact = [], folder / "scheduler.json"
    try:
        start("distributed.cli.dask_scheduler", "--port", 0, "--scheduler-file", contact)
        deadline = time.monotonic() + 120
        while not (contact.exists() and contact.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline and processes[0].poll() is None, "no scheduler"
            time.sleep(0.05)
        address = json.loads(contact.read_text())["address"]
        for _ in range(workers):
            options = "--nthreads", 1, "--no-nanny", "--local-directory", folder
            start("distributed.cli.dask_worker", address, *options)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield Cluster(address, processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    pytest.importorskip("distributed", reason="the cluster extra is not installed")
    with start_cluster(tmp_path_factory.mktemp("dask"), workers=2) as cluster:
        yield cluster
