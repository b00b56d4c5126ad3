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
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

import tallygram as tg
from benchmarks.common import print_markdown, read_split

CONNECTIONS, SECONDS, ROUNDS, ENDURANCE = 64, 2, 3, 100_000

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


def load(url: str, script: Path) -> tuple[float, int, int]:
    """Requests a second, requests and failures."""
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script, url]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    errors = " ".join(re.findall(r"(?:Socket errors|3xx responses):(.*)", out))
    rate, requests = re.search(r"Requests/sec:\s*(\S+)", out), re.search(r"(\d+) requests in", out)
    return float(rate[1]), int(requests[1]), sum(map(int, re.findall(r"\d+", errors)))


def measure(name: str, folder: str, empty: str) -> list[str]:
    train, (texts, _) = read_split(name)
    tg.MaxEnt().fit(*train).save(model := Path(folder, f"{name}.tgm"))
    script = write_script(folder, [{"text": text} for text in texts[:3000]])
    with server("-m", "tallygram", "serve", str(model), "--port", "0") as (url, process):
        failures = load(url + "classify", script)[2]  # Brings the model's pages into memory.
        before, ours, baseline = process.memory_info().rss, [], []
        while len(ours) < ROUNDS or (sum(run[1] for run in ours) < ENDURANCE and len(ours) < 30):
            if len(ours) < ROUNDS:
                baseline.append(load(empty + "empty", script)[0])
            ours.append(load(url + "classify", script))
        growth = process.memory_info().rss - before
    rates, requests, failed = zip(*ours, strict=True)
    best = max(rates[:ROUNDS])
    figures = [f"{max(baseline):,.0f}", f"{best:,.0f}", f"{best / max(baseline):.0%}"]
    return [
        name,
        *figures,
        f"{failures + sum(failed)} in {sum(requests):,}",
        f"{growth / 1e6:.1f} MB",
    ]


def main() -> None:
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk on the PATH.")
    nothing = "from benchmarks.serve import serve_nothing; serve_nothing()"
    with tempfile.TemporaryDirectory() as folder, server("-c", nothing) as (empty, _):
        print_markdown(
            [
                "Texts",
                "Empty, requests/s",
                "`/classify`",
                "Share (target 70%)",
                "Failures",
                "Memory growth",
            ],
            (measure(name, folder, empty) for name in sys.argv[1:] or ["banking77", "imdb"]),
        )


if __name__ == "__main__":
    main()
