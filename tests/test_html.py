"""The HTML report, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import Project

EXAMPLES = Path(__file__).parent.parent / "examples"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "</code></script><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"

# Appended to the page: works the filters as a reader would, and leaves what it saw in the document.
READER = """<script>
const visible = () => [...document.querySelectorAll("article h2")]
  .filter(heading => heading.checkVisibility()).map(heading => heading.textContent).sort();
function choose(id, label) {
  const select = document.getElementById(id);
  select.selectedIndex = [...select.options].findIndex(option => option.textContent.endsWith(label));
  select.dispatchEvent(new Event("change", {bubbles: true}));
  return visible();
}
addEventListener("load", () => {
  const seen = {
    title: document.title,
    text: document.body.innerText,
    images: document.images.length,
    lanes: [...document.querySelector("article").querySelectorAll(".step")].map(s => s.getBoundingClientRect().left),
    all: visible(),
    kind: choose("kind", "lost-update"),
    both: choose("file", "kops.py"),
    file: choose("kind", "all"),
    reset: choose("file", "all"),
  };
  document.body.innerHTML = "<pre id=seen></pre>";
  document.getElementById("seen").textContent = JSON.stringify(seen);
});
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("page"))
    source = (project.root / "bank.py").read_text().replace("= self.balance", f"= self.balance  # {MARKUP}")
    project.write("bank.py", source)
    project.write("kops.py", (EXAMPLES / "kops.py").read_text())
    project.write("main.py", "import asyncio, bank, kops\nasyncio.run(bank.race())\nasyncio.run(kops.main())\n")
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    run = project.awaitsan("report", "out.jsonl", "--format", "html", "--output", "report.html")
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
    return (project.root / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def seen(page, tmp_path_factory):
    if BROWSER is None:
        pytest.skip("Chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    (folder / "page.html").write_text(page + READER, encoding="utf-8")
    command = [BROWSER, *FLAGS, f"--user-data-dir={folder / 'profile'}", "--dump-dom", (folder / "page.html").as_uri()]
    if os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium refuses to start as root without it
    run = subprocess.run(command, capture_output=True, text=True, timeout=180)
    found = re.search(r'<pre id="seen">(.*)</pre>', run.stdout)
    assert found, run.stderr
    return json.loads(html.unescape(found[1]))


def test_the_page_is_self_contained(page):
    assert "default-src 'none'" in page
    assert not re.search(r"https?://|@import|url\(", page)


def test_filters(seen):
    check, lost = "check-then-act on clients[region]", "lost update of Account.balance"
    assert seen["all"] == seen["reset"] == [check, lost]
    assert (seen["kind"], seen["file"], seen["both"]) == ([lost], [check], [])


def test_each_task_has_a_lane(seen):
    first, suspended, other, then = seen["lanes"]
    assert first == suspended == then < other


def test_source_stays_text(seen):
    assert MARKUP in seen["text"]
    assert (seen["title"], seen["images"]) == ("awaitsan report", 0)
