"""`zomato report` in Chromium."""

import shutil

from tests.support.pages import assert_page_is_accessible
from tests.zomato_etl.support import build_restaurant

MARKUP = "<img src=x onerror=alert(1)>"


def open_report(workspace, open_page, *arguments):
    workspace.run_zomato("report", *arguments)
    return open_page(workspace.root / "zomato_report.html")


def get_rows(page, title):
    card = page.locator("section", has=page.get_by_role("heading", name=title, exact=True))
    return card.locator("tbody tr").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"
    )


def test_report_counts_each_restaurant_once_and_compares_filedates(running_workspace, open_page):
    workspace = running_workspace
    workspace.country_path.write_text(f"Country Code,Country\n1,India\n2,{MARKUP}\n")
    unrated = [build_restaurant(key, rating="0", average_cost_for_two=0) for key in range(10, 37)]
    workspace.deliver_files(
        "file1.json",
        build_restaurant(1, rating="4.0", votes="10", cuisines="Goan, Cafe"),
        build_restaurant(2, rating="3.0", average_cost_for_two=2000),
        build_restaurant(3, country=2, rating="4.8"),
        build_restaurant(99, votes="many"),
        *unrated,
    )
    workspace.deliver_files(
        f"{MARKUP} 20190610.json",
        build_restaurant(1, rating="4.4", votes="1010", cuisines="Goan, Cafe"),
        build_restaurant(4, country=2, rating="4.3"),
        *unrated,
    )
    workspace.run_wrapper()

    page = open_report(workspace, open_page)

    assert page.locator(".tile .value").all_inner_texts() == ["WARNING", "31", "4.12", "2", "2"]
    assert "2 API error responses" in page.locator("main > :first-child").inner_text()
    assert get_rows(page, "Countries") == [
        ["India", "29", "93.5%", "3.70", "6.9%", "Rs. 1,200", "3.4%", "Cafe 100%, Goan 3%"],
        [MARKUP, "2", "6.5%", "4.55", "100.0%", "Rs. 400", "0.0%", "Cafe 100%"],
    ]
    assert get_rows(page, "Cities")[0][:2] == ["Kochi, India", "29"]
    assert get_rows(page, "Cuisines")[1] == ["Goan", "1", "3.2%", "4.40"]
    assert get_rows(page, "Rating colours by country")[0] == [
        MARKUP,
        "0",
        "0",
        "0",
        "50",
        "50",
        "0",
    ]
    assert "Gold: 4.5 to 5.0" in page.locator(".legendtext").all_text_contents()
    assert get_rows(page, "Changes from 20190609 to 20190610") == [
        ["India", "28", "0", "1", "1", "0", "0", "1,000"],
        [MARKUP, "0", "1", "1", "0", "0", "0", "0"],
    ]
    assert get_rows(page, "Restaurants that changed most") == [
        ["Place 1", "Kochi", "4.0 → 4.4", "10 → 1,010", "400"]
    ]
    assert "votes" in get_rows(page, "Rejects")[0][2]
    assert page.locator("main img").count() == 0
    assert_page_is_accessible(page)


def test_report_of_real_files(running_workspace, real_data, open_page):
    for path in real_data.glob("zomato/*.json"):
        shutil.copy(path, running_workspace.json_directory)
    shutil.copy(real_data / "zomato" / "country_code.csv", running_workspace.country_path)
    running_workspace.run_wrapper()

    page = open_report(running_workspace, open_page, "--from", "2019-06-10", "--to", "20190611")

    assert get_rows(page, "Mean rating by country")[0] == ["Phillipines", "4.54"]
    assert "633 API error responses" in page.locator("#checks").inner_text()
    assert page.locator(".tile .value").first.inner_text() == "WARNING"
    assert sum(int(row[1]) for row in get_rows(page, "Changes from 20190610 to 20190611")) == 859
    assert_page_is_accessible(page)


def test_report_without_hive_shows_runs_and_warning(running_workspace, open_page):
    running_workspace.deliver_files("file1.json", build_restaurant(1))
    running_workspace.run_wrapper()
    running_workspace.settings |= {"hive_url": "jdbc:hive2://127.0.0.1/", "beeline": "false"}

    page = open_report(running_workspace, open_page)

    assert "omits the restaurants" in page.locator("#checks").inner_text()
    assert get_rows(page, "Runs")[0][1] == "SUCCESS"


def test_report_before_first_run_needs_no_server(workspace, open_page):
    assert "No run yet." in open_report(workspace, open_page).inner_text("main")
    assert not (workspace.warehouse_directory / "server.log").exists()
