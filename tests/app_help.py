"""The browser page, started on the loopback address and used as a person would use it."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from poolboost.cli.main import main

PATIENCE = 240_000  # Milliseconds. A first run compiles the numerical code.


@dataclass
class RunningApp:
    process: subprocess.Popen
    address: str
    temporary: Path


@contextmanager
def running_app(temporary):
    command = [sys.executable, "-m", "poolboost", "app", "--no-browser"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield RunningApp(process, process.stdout.readline().split()[-1], temporary)
        finally:
            process.terminate()


class Visitor:
    """One tab. ``folder`` holds the visitor's own files."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    @property
    def text(self):
        return self.page.inner_text("main")

    def wait(self, *, for_work=True):
        working = ":not([data-working])" * for_work
        self.page.wait_for_selector(f"[data-version]:not([aria-busy]){working}", timeout=PATIENCE)

    def press(self, name, **waiting):
        self.page.get_by_role("button", name=re.compile(f"^{name}")).first.click()
        self.wait(**waiting)

    def choose(self, name):
        self.page.get_by_role("radio", name=re.compile(f"^{name}")).check()
        self.wait()

    def field(self, label):
        return self.page.get_by_label(re.compile(rf"^\s*{re.escape(label)}")).first

    def enter(self, values):
        for label, value in values.items():
            if isinstance(value, list):
                for name in value:
                    self.page.get_by_role("group", name=label).get_by_label(
                        name, exact=True
                    ).check()
            elif value is True:
                self.field(label).check()
            elif self.field(label).evaluate("control => control.tagName") == "SELECT":
                self.field(label).select_option(value)
            else:
                self.field(label).fill(value)

    def upload(self, name, label="Drop"):
        self.field(label).set_input_files(self.folder / name)
        self.wait()

    def describe(self, name, values):
        """Steps 1 to 3."""
        self.upload(name)
        self.press("Next")
        self.enter(values)
        self.press("Next")

    def run(self, job, values):
        self.press("4. Job")
        self.choose(job)
        self.enter(values)
        self.press("Run")
        assert not self.page.get_by_role("heading", name="needs your attention").count(), self.text

    def download(self, name):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=name).first.click()
        return Path(started.value.path()).read_bytes()

    def type_command(self, line=None):
        """Run the command that the page shows, in the visitor's folder."""
        words = shlex.split(line or self.page.text_content("#command"))
        with chdir(self.folder):
            result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    def assert_downloads_equal_the_commands(self, *names):
        self.type_command()
        for name in names:
            assert self.download(name) == (self.folder / "results" / name).read_bytes(), name
