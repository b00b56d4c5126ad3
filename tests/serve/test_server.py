"""The real command, on a free port of the loopback address."""

import json
import signal
import socket
import subprocess
import sys

import httpx
import pytest

import tallygram as tg
from tests.classify.tickets import read_tickets
from tests.serve.running import running


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (texts, labels) = tmp_path_factory.mktemp("served"), read_tickets()
    tg.MaxEnt().fit(texts, labels).save(folder / "queues.tgm")
    tg.LanguageModel(order=2).fit(texts).save(folder / "words.tgm")
    return folder / "queues.tgm", folder / "words.tgm"


@pytest.fixture(scope="module")
def url(files):
    with running(*files, "--allow-host", "models.test") as (_, url):
        yield url


@pytest.mark.parametrize(
    "host, status", [("localhost:1", 200), ("[::1]:1", 200), ("Models.test", 200), ("x.test", 400)]
)
def test_only_known_host_names_are_answered(url, host, status):
    assert httpx.get(url + "models", headers={"Host": host}, trust_env=False).status_code == status


def test_mistakes_at_start_get_a_message(cli, files, url):
    taken = httpx.URL(url).port
    assert "--port" in cli("serve", files[0], "--port", taken, status=2).err
    assert "Two models" in cli("serve", files[0], files[0], status=2).err
    assert "not a size" in cli("serve", files[0], "--port", 0, "--max-body", "big", status=2).err


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_shutdown_finishes_an_open_request_and_nothing_is_logged(files):
    body = b'{"text": "my secret parcel"}'
    head = "POST /classify?secret HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with running(files[0]) as (process, url):
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), 60) as client:
            client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
            assert b"100 Continue" in client.recv(1000)
            process.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            client.sendall(body)
            answer = client.makefile("rb").read()
        assert json.loads(answer.partition(b"\r\n\r\n")[2])["label"] == "shipping"
        assert process.wait(60) == 0 and process.stdout.read() == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_python_s_serve_returns_on_sigterm(files):
    program = """
import logging, signal, sys
from tallygram.serve import serve
logging.basicConfig()
logging.getLogger("tallygram").setLevel("INFO")
serve(sys.argv[1], port=0)
print("returned", signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
"""
    with running(files[0], program=["-c", program]) as (process, url):
        httpx.get(url + "health", trust_env=False, timeout=60).raise_for_status()
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0 and process.stdout.read() == "returned True\n"
