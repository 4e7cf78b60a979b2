"""Questions, mistakes, reloads, tabs and the keyboard."""

import shutil

import pandas as pd
import pytest

pytestmark = pytest.mark.xdist_group("app")
PERFECT = {"Sensitivity": "1", "Specificity": "1"}
UNLABELLED = """() => [...document.querySelectorAll("input, select, button, iframe")]
    .filter(one => !(one.labels?.length || one.ariaLabel || one.title || one.matches("button:not(:empty)")))
    .map(one => one.outerHTML)"""  # noqa: E501


def test_a_question_marks_its_rows_and_is_answered_by_a_button(visitor, cases):
    shutil.copy(cases / "summary_rows.csv", visitor.folder)
    visitor.upload("summary_rows.csv")
    visitor.press("Next")
    assert visitor.page.get_by_role("radio", name="A summary").is_checked()
    visitor.choose("A tube")
    visitor.enter({"Specimens in the tube": "PoolSize", "The tube's result": "PosPools", **PERFECT})
    visitor.press("Next")
    assert "A question about your file" in visitor.text
    assert visitor.page.locator("mark").count()
    visitor.page.locator(".answers button").first.click()
    visitor.wait()
    assert "31 tests, 2 positive" in visitor.text


def test_a_sheet_is_chosen_and_a_second_table_joined(visitor):
    traps = pd.read_csv(visitor.folder / "traps.csv")
    with pd.ExcelWriter(visitor.folder / "book.xlsx") as book:
        traps.head(10).to_excel(book, sheet_name="May", index=False)
        traps.head(30).drop(columns="virus").to_excel(book, sheet_name="June", index=False)
    traps[["tube", "virus"]][:30].rename(columns={"virus": "pcr"}).to_csv(
        visitor.folder / "pcr.csv", index=False
    )
    visitor.upload("book.xlsx")
    assert "10 rows" in visitor.text
    visitor.enter({"Sheet": "June"})
    visitor.wait()
    visitor.press("Next")
    visitor.page.get_by_text("More settings").click()
    visitor.upload("pcr.csv", "Second table")
    visitor.enter({"Column shared": "tube", "The tube's result": "pcr", **PERFECT})
    visitor.press("Next")
    assert f"30 tests, {(traps['virus'][:30] == 'positive').sum()} positive" in visitor.text


def test_no_choice_is_lost_and_tabs_keep_their_own(new_visitor):
    first, second = new_visitor(), new_visitor()
    first.describe("traps.csv", {"Sensitivity": "95", "Specificity": "0.99"})
    second.describe("traps.csv", PERFECT)
    assert ("needs your attention" in first.text, "`" in first.text) == (True, False)

    first.page.go_back()
    first.page.wait_for_selector("[data-step=rows]")
    assert first.field("Sensitivity").input_value() == "95"
    first.enter({"Sensitivity": "0.95"})
    first.page.reload()
    first.wait()
    with first.page.expect_popup() as opened:  # As when a tab is duplicated.
        first.page.evaluate("open(location.href)")
    twin = type(first)(opened.value, first.folder)
    twin.wait()
    twin.enter({"Specificity": "0.5"})
    twin.press("Next")

    first.press("Next")
    second.press("3. Check")
    assert "sensitivity 0.95, specificity 0.99" in first.text
    assert "sensitivity 0.95, specificity 0.5" in twin.text
    assert "sensitivity 1, specificity 1" in second.text
    twin.page.close()


def test_the_accuracy_has_no_default(visitor):
    visitor.upload("traps.csv")
    visitor.press("Next")
    visitor.press("Next")
    assert visitor.field("Sensitivity").evaluate("field => field === document.activeElement")
    visitor.press("3. Check")
    assert "needs your attention" in visitor.text


def test_the_keyboard_is_enough_and_every_screen_fits_half_a_laptop(visitor):
    page = visitor.page
    page.set_viewport_size({"width": 683, "height": 700})

    def tab_to(selector, *keys):
        assert page.evaluate(UNLABELLED) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 683
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                break
        else:
            pytest.fail(f"The Tab key never reaches {selector}")
        for key in keys:
            page.keyboard.press(key)
        visitor.wait()

    visitor.upload("traps.csv")
    tab_to(".primary", "Enter")
    tab_to("#set-se", "1")
    tab_to("#set-sp", "1", "Enter")
    tab_to(".primary", "Enter")
    tab_to("[name=job]", "Space")
    tab_to("#run", "Enter")
    tab_to(".primary", "Enter")
    tab_to("a[download]")
    assert "poolboost prevalence traps.csv" in page.text_content("#command")


def test_users_text_stays_text(visitor):
    markup = "<img src=x onerror=document.title=1>"
    traps = pd.read_csv(visitor.folder / "traps.csv")
    traps[f'"{markup}'] = traps["zone"] + markup
    traps.to_csv(visitor.folder / "traps.csv", index=False)
    visitor.describe("traps.csv", PERFECT)
    visitor.run("Prevalence", {"Group by": [f'"{markup}']})
    assert f"north{markup}" in visitor.text
    for step in ["1. File", "2. Rows", "4. Job", "5. Result", "6. Save"]:
        visitor.press(step)
        assert markup in visitor.page.text_content("main")
        assert visitor.page.locator("img[src=x]").count() == 0


def test_one_name_finds_a_header_below_a_full_row_of_titles(visitor):
    traps = visitor.folder / "traps.csv"
    traps.write_text("a,b,c,d,e\n" + traps.read_text())
    visitor.upload("traps.csv")
    visitor.page.get_by_text("look wrong").click()
    visitor.enter({"Name of any": "virus"})
    visitor.press("Read it again")
    assert "240 rows" in visitor.text


def test_what_an_error_asks_for_is_entered_beside_it(visitor):
    (visitor.folder / "pcr.csv").write_text("count,Ct\n10,31.2\n20,39.5\n30,Undetermined\n")
    visitor.describe("pcr.csv", PERFECT)
    visitor.enter({"Ct cut-off": "38"})
    visitor.press("Read it again")
    assert "3 tests, 1 positive, on 60 specimens" in visitor.text
    visitor.press("Next")
    assert visitor.page.get_by_role("radio", name="What to test next").is_disabled()


def test_a_table_of_tests_is_not_taken_for_tubes(visitor):
    (visitor.folder / "plate.csv").write_text("test,id,result\n1,a,0\n1,b,0\n2,a,1\n2,c,1\n")
    visitor.describe("plate.csv", PERFECT)
    assert "2 tests, 1 positive, on 3 specimens" in visitor.text
    visitor.press("6. Save")
    assert "--tests plate.csv" in visitor.page.text_content("#command")
    (visitor.folder / "kept.toml").write_bytes(visitor.download("poolboost.toml"))
    visitor.press("1. File")
    visitor.upload("kept.toml", "Load saved choices")
    visitor.press("3. Check")
    assert "2 tests, 1 positive, on 3 specimens" in visitor.text
