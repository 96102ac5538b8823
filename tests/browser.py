"""Headless Chromium, steered through the DevTools protocol on a pair of pipes."""

import json
import os
import subprocess
from contextlib import contextmanager

# Chromium reads commands from descriptor 3 and answers on 4. It can resolve no host, so nothing leaves the machine.
_LAUNCH = (
    'exec timeout 600 chromium --headless --remote-debugging-pipe --user-data-dir="$0" "$@" '
    '--disable-background-networking --no-proxy-server --host-resolver-rules="MAP * ~NOTFOUND" 3<&0 4>&1 1>&2'
)
_MESSAGES = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")


class Page:
    def __init__(self, process):
        self._process, self._unread, self._session, self._calls, self.events = process, b"", {}, 0, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        self._calls += 1
        command = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        return self.wait_for("id", self._calls)["result"]

    def wait_for(self, key, value):
        while not (found := [event for event in self.events if event.get(key) == value]):
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has quit"
            *whole, self._unread = (self._unread + chunk).split(b"\0")
            self.events += map(json.loads, whole)
        return found[0]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    @property
    def messages(self):
        return [event for event in self.events if event.get("method") in _MESSAGES]

    @property
    def requests(self):
        sent = (event for event in self.events if event.get("method") == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]


@contextmanager
def open_page(path, profile, width):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
    options = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium has no sandbox for root, and refuses to start
    with subprocess.Popen(["sh", "-c", _LAUNCH, profile, *options], **pipes) as process:
        try:
            page = Page(process)
            for domain in ("Page", "Network", "Log", "Runtime"):
                page.call(f"{domain}.enable")
            page.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
            page.events.clear()
            page.call("Page.navigate", url=path.as_uri())
            page.wait_for("method", "Page.loadEventFired")
            yield page
        finally:
            process.terminate()
