import shlex

import pytest
from click.testing import CliRunner

from poolboost.cli.main import main

TRAPS = "tube,count,virus,zone,day\n" + "".join(
    f"Ö{n},{10 + n % 7},{int(n % 5 == 0)},{['north', '≥65'][n % 2]},2024-06-{1 + n % 28:02}\n"
    for n in range(60)
)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command line in a folder that holds traps.csv. T stands for how to read that file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "traps.csv").write_text(TRAPS, "utf-8")

    def run(line, status=0):
        line = line.replace(" T", " traps.csv --size count --result virus --se 1 --sp 1")
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
