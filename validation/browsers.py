"""Chromium and Firefox behind one small interface, through WebDriver BiDi. Both come from the PATH.

Firefox speaks that protocol itself, and so needs no driver.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

import websocket
from selenium import webdriver

_CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Control": "\ue009", "Down": "\ue015"}


def program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        raise RuntimeError(f"{names[0]} must be on the PATH")
    return found


class Browser:
    """One tab. `errors` has what its pages have logged as errors, and `requests` what they have asked for."""

    def __init__(self, socket, downloads, *, is_new=False):
        self._socket, self._sent, self.errors, self.requests, self.downloads = socket, 0, [], [], downloads
        if is_new:
            self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.resize(1400, 900)

    def send(self, method, **parameters):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv())).get("id") != self._sent:
            event = message.get("params", {})
            if event.get("level") == "error":
                self.errors.append(f"{event['text']} {event.get('stackTrace')}")
            elif "request" in event:
                self.requests.append(event["request"]["url"])
        if message["type"] == "error":
            raise RuntimeError(f"{method}: {message['message']}")
        return message["result"]

    def _tab(self, method, **parameters):
        return self.send(method, context=self.context, **parameters)

    def run(self, expression):
        """The value of a JavaScript expression, which may await."""
        script = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        found = self.send(
            "script.evaluate", expression=script, target={"context": self.context}, awaitPromise=True
        )
        if found["type"] == "exception":
            raise RuntimeError(f"{expression}: {found['exceptionDetails']['text']}")
        return json.loads(found["result"]["value"])

    def until(self, expression, seconds=60):
        """Wait for an expression to be true. While a page is being replaced it cannot be asked."""
        end, last = time.monotonic() + seconds, None
        while time.monotonic() < end and not self.errors:
            try:
                if self.run(expression):
                    return
            except RuntimeError as error:
                last = error
            time.sleep(0.02)
        raise TimeoutError(f"{expression} stayed false. {last or ''} {self.errors}")

    def ready(self):
        self.until("document.body.getAttribute('aria-busy') === 'false'")

    def visit(self, address):
        self._tab("browsingContext.navigate", url=address, wait="complete")

    def open(self, path):
        """A report, as a new entry of the history."""
        self.visit("about:blank")
        self.visit(path.as_uri())
        self.ready()

    def reload(self):
        self._tab("browsingContext.reload", wait="complete")
        self.ready()

    def back(self):
        self._tab("browsingContext.traverseHistory", delta=-1)

    def resize(self, width, height):
        self._tab("browsingContext.setViewport", viewport={"width": width, "height": height})
        self.run("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def click_at(self, x, y):
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._tab("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def click(self, selector, text=None):
        """With the mouse, on the first match, or the first that has this text."""
        x, y = self.run(f"""(() => {{
            const text = {json.dumps(text)}, all = [...document.querySelectorAll({json.dumps(selector)})];
            const element = all.find((each) => text === null || each.textContent === text);
            element.scrollIntoView({{ block: "center" }});
            const box = element.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()""")
        self.click_at(x, y)

    def press(self, *keys):
        """These keys together."""
        keys = [KEYS.get(key, key) for key in keys]
        steps = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp") for key in keys]
        self._tab("input.performActions", actions=[{"type": "key", "id": "keys", "actions": steps}])

    def drawn(self, expression="null"):
        """Run an expression, and wait for the frame after it."""
        self.run(f"({expression}, new Promise((done) => requestAnimationFrame(() => setTimeout(done))))")

    def set(self, key, value):
        """Fill in the control of this key of the page's state."""
        control = f"document.querySelector('[data-state={key}]')"
        self.drawn(f"{control}.value = {json.dumps(str(value))}, {control}.dispatchEvent(new Event('input'))")

    def texts(self, selector):
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => each.textContent)"
        )

    def screenshot(self, *, whole=False):
        origin = "document" if whole else "viewport"
        return base64.b64decode(self._tab("browsingContext.captureScreenshot", origin=origin)["data"])

    def pdf(self):
        return base64.b64decode(self._tab("browsingContext.print")["data"])


def _connect(address):
    return closing(websocket.create_connection(address, timeout=120, suppress_origin=True))


@contextmanager
def chromium(*flags):
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program("chromium"), True
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*_CHROMIUM_FLAGS.split(), *flags] + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with TemporaryDirectory() as folder:
        options.add_experimental_option("prefs", {"download.default_directory": folder})
        with (
            webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver,
            _connect(driver.capabilities["webSocketUrl"]) as socket,
        ):
            yield Browser(socket, folder)


@contextmanager
def firefox():
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile, TemporaryDirectory() as folder:
        settings = {"browser.download.folderList": 2, "browser.download.dir": folder}
        settings["browser.download.alwaysOpenPanel"] = False
        with open(f"{profile}/user.js", "w") as file:
            file.writelines(f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
        command = [program("firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", profile]
        log = f"{profile}/log"
        with (
            open(log, "w") as output,
            subprocess.Popen(
                [*command, "--remote-debugging-port=0"], stdout=output, stderr=output
            ) as process,
        ):
            try:
                with _connect(f"{_address_in(log, process)}/session") as socket:
                    yield Browser(socket, folder, is_new=True)
            finally:
                process.terminate()


def _address_in(log, process):
    """Where this Firefox listens, once it says so."""
    for _ in range(1200):
        with open(log) as file:
            text = file.read()
        if found := re.search(r"listening on (ws://\S+)\n", text):
            return found[1]
        if process.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError(f"Firefox did not start: {text}")
