from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit

import poolboost as pb
from poolboost.cli.main import main


class Page(HTMLParser):
    """A report's elements, and its text outside style sheets."""

    def __init__(self, source):
        super().__init__()
        self.source = source.read_text("utf-8") if isinstance(source, Path) else source
        self.elements, self.pieces = [], []
        self.feed(self.source)
        self.tags = [tag for tag, _ in self.elements]
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem != "style":
            self.pieces.append(data)


@pytest.fixture(scope="session")
def parse():
    return Page


@pytest.fixture(scope="session")
def run():
    def invoke(*arguments):
        return CliRunner().invoke(main, [str(item) for item in arguments], catch_exceptions=False)

    return invoke


@pytest.fixture(scope="session")
def lab():
    """A lab's table of Dorfman pools. Risk rises with dose and is higher in the south."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "patient": [f"00{number}" for number in range(7000, 8600)],
            "dose": rng.uniform(0, 10, 1600).round(6),
            "site": rng.choice(["east", "north", "south"], 1600),
            "smoker": rng.choice(["no", "yes"], 1600),
        }
    )
    risk = expit(-4.5 + 0.35 * table.dose + 1.3 * (table.site == "south"))
    run = pb.screen(risk, "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0)
    return pd.concat([table, run.table()], axis="columns")


@pytest.fixture(scope="session")
def layout():
    return ["--pool", "pool", "pool_result", "--result", "result", "--se", 0.95, "--sp", 0.98]
