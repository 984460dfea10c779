"""The status page in a real browser. Its screenshots are left in the test's folder."""

import errno
import random

import pytest
from kit.cluster import KIB, fails_with, fill, pause
from kit.harness import commit, eventually
from kit.watching import TOKEN, credential_flags, start_browser

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>\"'&amp; <script>#?a=%41"


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def open(self, node, view="", password=None):
        user = f"anybody:{password}@" if password else ""
        self.browser.get(f"http://{user}{node.flags[1]}/{view}")

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def expect(self, selector, text):
        eventually(lambda: any(text in each for each in self.texts(selector)), timeout=30)

    def follow(self, text):
        self.expect("a", text)
        links = self.browser.find_elements("css selector", "a")
        next(each for each in links if each.get_attribute("textContent") == text).click()

    def look(self, name, width=1200, scheme="light"):
        """Returns the colour of the background."""
        command, script = self.browser.execute_cdp_cmd, self.browser.execute_script
        feature = {"name": "prefers-color-scheme", "value": scheme}
        command("Emulation.setEmulatedMedia", {"features": [feature]})
        screen = {"width": width, "height": 1280, "deviceScaleFactor": 1, "mobile": False}
        command("Emulation.setDeviceMetricsOverride", screen)
        self.browser.save_screenshot(str(self.folder / f"{name}.png"))
        assert script("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")
        return script("return getComputedStyle(document.body).backgroundColor")

    def look_every_way(self, name):
        self.look(f"{name}-narrow", width=360)
        assert self.look(f"{name}-dark", scheme="dark") != self.look(name)

    def assert_no_complaints(self):
        """The browser logs a broken script, and whatever the content policy has blocked."""
        assert self.browser.get_log("browser") == []


@pytest.fixture
def page(tmp_path):
    browser = start_browser(tmp_path / "browser")
    yield Page(browser, tmp_path)
    browser.quit()


def write_skewed(job):
    draw = random.Random(1)
    even = (b"%d\n" % draw.randrange(100_000) for _ in range(400_000))
    commit(job, "part-0", b"".join(even))
    commit(job, "part-1", b"61803\n" * 120 + b"27182\n" * 35)


def test_the_page_finds_a_hung_task_a_lost_node_and_the_skew(cluster, page):
    tracker, worker, doomed = (cluster.add("--timeout", "5", "--zone", f"rack-{n}") for n in "abc")
    job = worker.create("clicks", partitions=100_000, partitioner="field:1", maps=6, sync=False)
    with open(job / "map/part-4.tmp", "wb", 0) as hung:
        hung.write(b"7\n" * 5000)
        page.open(tracker)
        page.expect("#verdict", "The cluster is well. 3 nodes")
        write_skewed(job)
        commit(doomed.mount / "clicks", "part-2", b"1\n")
        fails_with(errno.EINVAL, commit, job, "part-3", b"seven\n")
        for number in range(997):
            (tracker.mount / f"app-20260114-000{number % 3}-0123abcd-{number}").mkdir()
        fill([doomed], KIB, "sessions", replicas=3)
        fill([worker], 900 * KIB, "words")
        doomed.kill()

        page.expect("#verdict", "needs attention. 1 map is lost. 1 node is silent.")
        page.expect("#nodes tbody tr:first-child", f"{doomed.flags[1]} silent for")
        page.expect("#shuffles h2", "1,000")
        page.expect("#shuffles tbody tr:first-child", "1 lost1 failedstalled")
        assert len(page.texts("#shuffles tbody tr")) == 50
        page.look_every_way("cluster")
        page.follow("Next")
        page.expect(".pager", "51 to 100 of 1,000")
        page.browser.back()
        page.follow("app-20260114-0001")
        page.expect("#shuffles h2", "Shuffles of app-20260114-0001 332")
        page.browser.find_element("id", "search").send_keys("click")
        page.follow("clicks")

        page.expect("#tasks tbody tr", f"part-4.tmp{worker.address}")
        page.expect("#tasks .badge", "no input for")
        page.expect("#lost", f"part-2its copy on {doomed.flags[1]} is out of reach")
        page.expect("#failed", "'seven'")
        page.expect("#summary", "1 map has not been begun.")
        page.expect("#sizes", "skewed The largest, partition 61803,")
        assert len(page.texts(".bar")) == 128 and len(page.texts(".bar.bad")) == 1
        page.look_every_way("shuffle")
    page.open(worker, "#shuffle=sessions")
    page.expect("#under-replicated", "the node is silent")
    page.assert_no_complaints()

    pause(tracker)
    page.expect("#verdict", "The tracker does not answer. What is shown is from")
    assert page.texts("main.stale h1") == ["sessions"]
    tracker.resume()
    page.expect("main:not(.stale) h1", "sessions")
    pause(worker)
    page.expect("#verdict", "This node does not answer.")
    worker.resume()
    page.expect("main:not(.stale) h1", "sessions")
    page.open(worker, "#shuffle=absent")
    page.expect("#verdict", "There is no such shuffle.")


def test_names_and_messages_stay_text(cluster, page):
    node = cluster.add("--zone", "<b>zone")
    name = f"{MARKUP}{'w' * 150}-0123abcd-1"
    job = node.create(name, partitions=2, format="csv", header=True, combine="sum:2")
    node.create("plain")
    fails_with(errno.EINVAL, commit, job, MARKUP, b"a,b\nk,<iframe src=x>\n")
    with open(job / f"map/{MARKUP}2", "wb"):
        page.open(node)
        page.expect("#nodes", "<b>zone")
        page.look_every_way("markup-cluster")
        page.follow(name.removesuffix("-0123abcd-1"))
        page.expect("#shuffles h2", MARKUP)
        page.follow(name)
        page.expect("#failed", "<iframe src=x>")
        page.expect("#tasks", f"{MARKUP}2")
        page.browser.refresh()
        page.expect("h1", name)
        page.look_every_way("markup-shuffle")
        assert page.texts("main :is(img, script, iframe, b)") == []
    page.assert_no_complaints()


def test_the_view_token_is_a_browsers_password(cluster, page, tmp_path):
    node = cluster.add(*credential_flags(tmp_path))
    fails_with(errno.EINVAL, commit, node.create(combine="sum:2"), "m", b"k\tCONFIDENTIAL\n")
    node.create("mine", private=True)
    page.open(node, password=TOKEN)
    page.browser.find_element("id", "search").send_keys("jo")
    page.expect("#shuffles h2", "with “jo” 1")
    page.follow("job")
    page.expect("#failed", "a record does not fit the settings")
    assert "CONFIDENTIAL" not in page.browser.page_source
    page.open(node, "#shuffle=mine", TOKEN)
    page.expect("#summary", "It is private")
