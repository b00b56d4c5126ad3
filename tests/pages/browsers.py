"""Headless Chromium and Firefox behind one small interface. Neither can look up a host name."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from websockets.sync.client import connect

DESKTOP, PHONE, HEIGHT = 1200, 390, 800
A4_CM = 21.0, 29.7

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
# For each key: its code and its text in Chromium's protocol, and its character in WebDriver's.
KEYS = {"Enter": (13, "\r", "\ue007"), "ArrowDown": (40, "", "\ue015")}

# The words that a line break cuts in two.
BROKEN_WORDS = """(() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    if (getComputedStyle(walker.currentNode.parentNode).whiteSpace == 'nowrap') continue;
    for (const word of walker.currentNode.data.matchAll(/[a-z]{2,20}/gi)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
})()"""


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return result


class Browser:
    """One tab. Both protocols are numbered JSON calls on a WebSocket, with events among them."""

    def __init__(self, connection):
        self._connection, self._calls, self._session, self._events = connection, 0, {}, []

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._connection.send(json.dumps(message))
        while (reply := json.loads(self._connection.recv(120))).get("id") != self._calls:
            self._events.append(reply)
        assert "result" in reply, reply
        return reply["result"]

    def events(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def open(self, url, width=DESKTOP):
        self.value("window.isOld = true")
        self.resize(width)
        self._events.clear()
        self._navigate(url)
        self.until("!window.isOld && document.readyState == 'complete'")

    def until(self, expression):
        return wait_for(lambda: self.value(expression))

    def each(self, selector, expression):
        """An expression in `e`, for each element that matches."""
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def layout_faults(self):
        sideways = "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        return self.value(BROKEN_WORDS) + ["scrolls sideways"] * self.value(sideways)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self._screenshot()["data"]))

    def print_on_a4(self, path):
        Path(path).write_bytes(base64.b64decode(self._print()["data"]))

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self.events(self._request_event)]
        return [url for url in urls if not url.startswith("data:")]


class Chromium(Browser):
    """Over the DevTools protocol."""

    _request_event = "Network.requestWillBeSent"

    def __init__(self, connection):
        super().__init__(connection)
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def resize(self, width, height=HEIGHT):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def _navigate(self, url):
        self.call("Page.navigate", url=url)

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def press(self, key):
        code, text, _ = KEYS[key]
        about = {"key": key, "code": key, "windowsVirtualKeyCode": code}
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **about)
        self.call("Input.dispatchKeyEvent", type="keyUp", **about)

    def _screenshot(self):
        return self.call("Page.captureScreenshot")

    def _print(self):
        width, height = (side / 2.54 for side in A4_CM)
        return self.call("Page.printToPDF", paperWidth=width, paperHeight=height)

    @property
    def errors(self):
        logged = [e for e in self.events("Log.entryAdded") if e["entry"]["level"] == "error"]
        return logged + self.events("Runtime.exceptionThrown")


class Firefox(Browser):
    """Over WebDriver BiDi."""

    _request_event = "network.beforeRequestSent"

    def __init__(self, connection):
        super().__init__(connection)
        self.call("session.new", capabilities={})
        self._tab = {"context": self.call("browsingContext.create", type="tab")["context"]}
        events = [self._request_event, "log.entryAdded"]
        self.call("session.subscribe", events=events, contexts=list(self._tab.values()))

    def resize(self, width, height=HEIGHT):
        size = {"width": width, "height": height}
        self.call("browsingContext.setViewport", viewport=size, **self._tab)

    def _navigate(self, url):
        self.call("browsingContext.navigate", url=url, wait="complete", **self._tab)

    def value(self, expression):
        as_json = f"JSON.stringify(({expression}) ?? null)"
        reply = self.call(
            "script.evaluate", expression=as_json, target=self._tab, awaitPromise=False
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def press(self, key):
        steps = [{"type": step, "value": KEYS[key][2]} for step in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": steps}
        self.call("input.performActions", actions=[keyboard], **self._tab)

    def _screenshot(self):
        return self.call("browsingContext.captureScreenshot", **self._tab)

    def _print(self):
        paper = dict(zip(("width", "height"), A4_CM, strict=True))
        return self.call("browsingContext.print", page=paper, shrinkToFit=False, **self._tab)

    @property
    def errors(self):
        return [entry for entry in self.events("log.entryAdded") if entry["level"] == "error"]


def program(*names):
    for name in names:
        if found := shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin"):
            return found
    pytest.skip(f"{names[0]} is not on the PATH")


@contextmanager
def started(command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def written(path, parse):
    """What a program writes to a file once it is ready."""

    def read():
        with suppress(OSError, ValueError):
            return parse(path.read_text())

    return wait_for(read, 120)


@contextmanager
def chromium():
    command = [program("chromium", "chromium-browser"), *CHROMIUM_FLAGS]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        started([*command, f"--user-data-dir={profile}", "about:blank"]),
    ):
        port, path = written(Path(profile, "DevToolsActivePort"), str.split)
        with connect(f"ws://127.0.0.1:{port}{path}", max_size=None, proxy=None) as socket:
            yield Chromium(socket)


@contextmanager
def firefox():
    command = [program("firefox-esr", "firefox"), "--headless", "--remote-debugging-port", "0"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in FIREFOX_PREFERENCES.items())
        Path(profile, "user.js").write_text("".join(lines))
        with started([*command, "--no-remote", "--profile", profile]):
            port = written(Path(profile, "WebDriverBiDiServer.json"), json.loads)["ws_port"]
            address = f"ws://127.0.0.1:{port}/session"
            with connect(address, max_size=None, proxy=None, open_timeout=60) as socket:
                yield Firefox(socket)
