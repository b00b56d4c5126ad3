"""`tallygram serve` beside an empty endpoint on the same stack, under `wrk` over loopback.

python -m benchmarks.serve
"""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

import tallygram as tg
from benchmarks.common import print_markdown, read_split

CONNECTIONS, SECONDS, ROUNDS, MOST_ROUNDS, ENDURANCE = 64, 2, 3, 30, 100_000

SCRIPT = """
local requests, at = {}, 0
function init()
  for body in io.lines(%s) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at %% #requests + 1
  return requests[at]
end
"""


def serve_nothing() -> None:
    from fastapi import FastAPI, Response

    from tallygram.serve.server import run_app

    app = FastAPI(openapi_url=None)

    @app.post("/empty")
    async def empty() -> Response:
        return Response()

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    run_app(app, listener)


@contextmanager
def server(*arguments: str) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as child:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in child.stderr)
            yield next(filter(None, found))[0], psutil.Process(child.pid)
        finally:
            child.terminate()


def write_script(folder: str, bodies: list[dict]) -> Path:
    lines, script = Path(folder, "bodies.jsonl"), Path(folder, "post.lua")
    lines.write_text("".join(json.dumps(body) + "\n" for body in bodies))
    script.write_text(SCRIPT % json.dumps(str(lines)))
    return script


class Run(NamedTuple):
    rate: float
    requests: int
    failures: int
    microseconds: float  # Of the server's processor time per request, steadier than the rate.


def load(url: str, process: psutil.Process, script: Path) -> Run:
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script, url]
    before = sum(process.cpu_times()[:2])
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    spent = sum(process.cpu_times()[:2]) - before
    errors = re.findall(r"\d+", " ".join(re.findall(r"(?:Socket errors|3xx responses):(.*)", out)))
    rate = float(re.search(r"Requests/sec:\s*(\S+)", out)[1])
    requests = int(re.search(r"(\d+) requests in", out)[1])
    return Run(rate, requests, sum(map(int, errors)), 1e6 * spent / requests)


def slowest_beside_explaining(url: str) -> float:
    """The seconds that `/classify` takes at worst, while 1,000 tiny texts are being explained."""

    def post(path: str, body: dict) -> float:
        start = time.perf_counter()
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("POST", path, json.dumps(body))
            assert connection.getresponse().status == 200
        return time.perf_counter() - start

    with ThreadPoolExecutor(1) as pool:
        explaining, waits = pool.submit(post, "/explain", {"texts": ["my card"] * 1000}), []
        while not explaining.done():
            waits.append(post("/classify", {"text": "my card"}))
        explaining.result()
    return max(waits)


def measure(name: str, folder: str, empty_url: str, empty: psutil.Process) -> list[str]:
    train, (texts, _) = read_split(name)
    tg.MaxEnt().fit(*train).save(model := Path(folder, f"{name}.tgm"))
    script = write_script(folder, [{"text": text} for text in texts[:3000]])
    with server("-m", "tallygram", "serve", str(model), "--port", "0") as (url, process):
        warm_up = load(url + "classify", process, script)  # Brings the model's pages into memory.
        before, ours, baseline = process.memory_info().rss, [], []
        for _ in range(ROUNDS):
            baseline.append(load(empty_url + "empty", empty, script))
            ours.append(load(url + "classify", process, script))
        while sum(run.requests for run in ours) < ENDURANCE and len(ours) < MOST_ROUNDS:
            ours.append(load(url + "classify", process, script))
        growth = process.memory_info().rss - before
        wait = slowest_beside_explaining(url)
    both = baseline, ours[:ROUNDS]
    rates = [max(run.rate for run in runs) for runs in both]
    failures = sum(run.failures for run in [warm_up, *ours])
    return [
        name,
        *(f"{rate:,.0f}" for rate in rates),
        f"{rates[1] / rates[0]:.0%}",
        " / ".join(f"{min(run.microseconds for run in runs):.0f}" for runs in both),
        f"{failures} in {sum(run.requests for run in ours):,}",
        f"{growth / 1e6:.1f} MB",
        f"{1000 * wait:.0f} ms",
    ]


def main() -> None:
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk on the PATH.")
    nothing = "from benchmarks.serve import serve_nothing; serve_nothing()"
    header = ["Texts", "Empty, requests/s", "`/classify`", "Share"]
    header += ["Processor µs a request, empty / ours", "Failures", "Memory growth"]
    header += ["Longest wait beside `/explain`"]
    with tempfile.TemporaryDirectory() as folder, server("-c", nothing) as empty:
        names = sys.argv[1:] or ["banking77", "imdb"]
        print_markdown(header, (measure(name, folder, *empty) for name in names))


if __name__ == "__main__":
    main()
