"""From the page's choices to a job's settings."""

import pytest

from poolboost.app.catalogue import JOB_CARDS
from poolboost.app.choices import TabChoices, job_settings


@pytest.mark.parametrize(("upload", "sheet"), [("a.XLSX", "next.xlsx"), ("a.csv", "next.csv")])
def test_a_workbook_gets_a_workbook_to_fill_in(upload, sheet):
    assert TabChoices(files={"data": upload}).settings("next")["out"] == f"results/{sheet}"


def test_a_card_labels_only_its_jobs_settings():
    for job, card in JOB_CARDS.items():
        assert {*card.labels, *card.more_labels, *card.required} <= set(job_settings(job))
