"""`orkas console`, and headless Chromium on its page."""

import signal
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.calls import pending
from support.connectors import CALL, use
from support.machine import program, wait_until

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")

expect.set_options(timeout=30_000)


@contextmanager
def running_console(machine, *options):
    """Lends its address."""
    with machine.start("orkas", "console", "--no-open", *options) as process:
        yield process.stdout.readline().strip()
        process.send_signal(signal.SIGINT)
        assert (process.wait(), "Traceback" in process.stderr.read()) == (0, False)


@contextmanager
def browsing(url):
    """The page must throw nothing, break no policy, and ask no other address for anything."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1200, "height": 760})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        yield page
        browser.close()
    assert not faults


@contextmanager
def bridged_call(machine, tool, **arguments):
    """Lends the agent, once its call of a connector's tool waits for the user."""
    before = len(pending(machine))
    with machine.start(
        "orkas", "exec", "--agent", "claude", "--", *machine.agent(CALL, use(tool, **arguments))
    ) as agent:
        wait_until(lambda: len(pending(machine)) > before)
        yield agent


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).click()


def shows(scope, *texts):
    for text in texts:
        expect(scope.locator("main") if hasattr(scope, "goto") else scope).to_contain_text(text)
