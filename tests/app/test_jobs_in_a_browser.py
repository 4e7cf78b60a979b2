"""Each job from upload to download, with the same result as the command that the page shows."""

import io
import shutil
import zipfile

import app_help
import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.xdist_group("app")
PERFECT = {"Sensitivity": "1", "Specificity": "1"}


def test_prevalence_then_next_week_from_the_saved_choices(new_visitor):
    visitor = new_visitor()
    visitor.describe("traps.csv", PERFECT)
    assert "240 tests" in visitor.text
    visitor.run(
        "Prevalence", {"Group by": ["zone"], "Compare each": "north", "Positives per": "1000"}
    )
    visitor.assert_downloads_equal_the_commands("prevalence.csv", "tables.xlsx")
    table = visitor.download("prevalence.csv")
    assert f"{pd.read_csv(io.BytesIO(table))['estimate'][1]:.4g}" in visitor.text

    assert visitor.download("prevalence.png").startswith(b"\x89PNG")
    visitor.press("Next: save")
    (visitor.folder / "kept.toml").write_bytes(visitor.download("poolboost.toml"))
    shutil.rmtree(visitor.folder / "results")
    visitor.type_command("poolboost prevalence --settings kept.toml")
    assert (visitor.folder / "results" / "prevalence.csv").read_bytes() == table

    next_week = new_visitor()
    next_week.upload("kept.toml", "Load saved choices")
    next_week.upload("traps.csv")
    next_week.press("4. Job")
    next_week.press("Run")
    assert next_week.download("prevalence.csv") == table


def test_a_model_a_regression_and_predictions(visitor):
    visitor.describe("traps.csv", PERFECT)
    for job in ("Risk model", "Regression"):
        visitor.run(job, {"What may affect risk": ["zone"], "Title": "June", "Quick": True})
        visitor.assert_downloads_equal_the_commands("model.json", "predictions.csv")
        assert b"June" in visitor.download("report.html")
        assert visitor.page.frame_locator("iframe").locator("h1").inner_text() == "June"
        assert zipfile.ZipFile(io.BytesIO(visitor.download("figures.zip"))).namelist()
        shutil.copy(visitor.folder / "results" / "model.json", visitor.folder)

    visitor.press("Predict with this model")
    visitor.press("Run")
    kept = visitor.download("risks.csv")
    visitor.press("Change the choices")
    visitor.upload("model.json", "Saved model")
    visitor.press("Run")
    visitor.assert_downloads_equal_the_commands("risks.csv")
    assert visitor.download("risks.csv") == kept


def test_the_weekly_report(visitor):
    visitor.describe("traps.csv", PERFECT)
    visitor.run("Weekly report", {"Date of collection": "date", "Area": ["zone"]})
    visitor.assert_downloads_equal_the_commands("report.xlsx")
    assert b"<svg" in visitor.download("report.html")


def test_a_day_at_the_bench(visitor):
    pd.DataFrame({"barcode": [f"B{n}" for n in range(20)]}).to_csv(
        visitor.folder / "today.csv", index=False
    )
    visitor.upload("today.csv")
    visitor.press("Next")
    visitor.choose("A specimen not yet tested")
    visitor.enter({"The specimen's id": "barcode"})
    visitor.run("Pools for today", {"Protocol": "dorfman:5"})
    visitor.assert_downloads_equal_the_commands("pools.csv")

    sheet = pd.read_csv(visitor.folder / "results" / "pools.csv")
    sheet["pool_result"] = np.where(sheet["pool"] == 2, "positive", "negative")
    sheet.to_csv(visitor.folder / "filled.csv", index=False)
    visitor.press("1. File")
    visitor.upload("filled.csv")
    visitor.press("Next")
    visitor.press("Skip this")
    visitor.press("Run")
    assert visitor.page.frame_locator("iframe").locator("h1").inner_text()
    visitor.assert_downloads_equal_the_commands("next.csv")
    assert all(barcode in visitor.text for barcode in sheet["barcode"][sheet["pool"] == 2])
    visitor.press("2. Rows")
    visitor.enter({"Sensitivity": "0.95", "Specificity": "0.99"})
    visitor.run("Who is positive", {"Risk before testing": "0.05"})
    visitor.assert_downloads_equal_the_commands("specimens.csv")


def test_planning_needs_no_file(visitor):
    visitor.press("Plan a study")
    visitor.enter({"Expected prevalence": "0.02", "Number of specimens": "1000", **PERFECT})
    visitor.enter({"Pool sizes": "5"})
    visitor.press("Run")
    visitor.assert_downloads_equal_the_commands("designs.csv")
    assert "Recommended" in visitor.text
    assert "poolboost assign" not in visitor.page.inner_text("#answer")


@pytest.mark.parametrize("example", ["a clinic", "a mosquito programme"])
def test_an_example_is_ready_to_run(visitor, example):
    visitor.press(f"Example: {example}")
    for _ in range(3):
        visitor.press("Next")
    assert visitor.page.eval_on_selector("form[data-action=run]", "form => form.checkValidity()")

    visitor.press("1. File")
    visitor.upload("traps.csv")
    visitor.press("Next")
    assert visitor.field("Sensitivity").input_value() == ""


def test_the_page_answers_during_a_large_fit_and_cancels_it(new_visitor):
    visitor, other = new_visitor(), new_visitor()
    rng = np.random.default_rng(0)
    large = pd.DataFrame(rng.integers(0, 99, (100_000, 3)), columns=list("abc"))
    large["result"] = (rng.random(len(large)) < large["a"] / 500).astype(int)
    large.to_csv(visitor.folder / "large.csv", index=False)
    visitor.describe("large.csv", PERFECT)
    visitor.press("Next")
    visitor.choose("Risk model")
    visitor.enter({"What may affect risk": list("abc")})
    visitor.press("Run", for_work=False)
    visitor.page.wait_for_selector("progress[value]", timeout=app_help.PATIENCE)

    other.press("Plan a study")
    visitor.page.reload()
    visitor.wait(for_work=False)
    visitor.press("Cancel")  # Which is there only while the fit goes on.
    assert "Cancelled" in visitor.text
    visitor.press("Change the choices")
    assert visitor.page.get_by_role("checkbox", name="b", exact=True).first.is_checked()
