import re
import sys

from playwright.sync_api import expect

import heta_core as heta
from heta_core.data.plan.model import ImportPlan
from heta_core.data.user_graphs import list_user_graphs
from tests.browser import explorer_driver as explorer
from tests.browser.driver import (
    LONG_TIMEOUT_MS,
    ROOT,
    click_button,
    download_file,
    expect_rerun,
    locate_summary,
    make_tab_url,
    navigate_to_page,
    open_dropdown,
    select_dropdown_option,
    serve_app,
    wait_until_idle,
)
from tests.data.test_tables import FILES
from tests.plotting.pdf import extract_pdf_text, find_pdf_violations

DGL_META = """dataset_name: nursery
node_data:
- {file_name: plants.csv, ntype: plant}
- {file_name: gardens.csv, ntype: garden}
edge_data:
- {file_name: edges/grows_in.csv, etype: [plant, grows_in, garden]}
"""


def upload_files(page, paths, uploader="files"):
    file_input = page.locator(f'[class*="st-key-upload-{uploader}"] input[type=file]')
    file_input.wait_for(state="attached", timeout=LONG_TIMEOUT_MS)
    wait_until_idle(page)
    with expect_rerun(page):
        file_input.set_input_files(paths)


def write_dgl_directory(directory):
    """Write 120 plants, whose five soil codes are inferred to be a number, in four gardens."""
    (directory / "edges").mkdir(parents=True)
    (directory / "meta.yaml").write_text(DGL_META)
    plants = [f'{n},{n % 2},{n % 5},"{n % 2 + n % 7 / 4},{n % 3},0.5"\n' for n in range(120)]
    (directory / "plants.csv").write_text("node_id,label,soil,feat\n" + "".join(plants))
    (directory / "gardens.csv").write_text("node_id\n0\n1\n2\n3\n")
    edges = [f"{n},{(n + (n % 7 == 0)) % 4}\n" for n in range(120)]
    (directory / "edges/grows_in.csv").write_text("src_id,dst_id\n" + "".join(edges))


def locate_plan(page):
    return page.locator(".st-key-import-plan")


def search_and_select_option(page, label, option):
    """Select `option` in the plan's select box `label`. A class is listed with its node count."""
    combobox = locate_plan(page).get_by_role("combobox", name=re.compile(rf"(^|\. ){label}$"))
    open_dropdown(combobox)
    combobox.fill(option)
    page.get_by_role("option", name=re.compile(rf"^{option}( \([\d,]+\))?$")).click()
    combobox.blur()
    wait_until_idle(page)


def fill_text_input(page, label, text):
    page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.keyboard.press("Enter")
    wait_until_idle(page)


def expand_table(page, name):
    locate_plan(page).locator("summary").filter(has_text=name).click()
    wait_until_idle(page)


def test_dgl_directory_is_corrected_extended_and_attacked(page, app, tmp_path):
    directory = tmp_path / "nursery"
    write_dgl_directory(directory)
    (tmp_path / "gardens.csv").write_text("node_id,area\n0,1.5\n1,2.5\n2,4\n3,8\n")
    page.goto(make_tab_url(app, "data", "import", victims="rgcn"))
    upload_files(page, directory, "directory")
    expect(locate_summary(page)).to_contain_text("nursery has 124 nodes of 2 types")
    expect(page.get_by_role("row", name="plant 120 4")).to_be_visible()

    search_and_select_option(page, "soil", "category")
    expect(page.get_by_role("row", name="plant 120 8")).to_be_visible()
    expect(page.get_by_role("row", name="garden 4 0")).to_be_visible()
    upload_files(page, tmp_path / "gardens.csv")
    expect(page.get_by_role("row", name="garden 4 1")).to_be_visible()
    expect(page.get_by_role("row", name="plant 120 8")).to_be_visible()
    plan = ImportPlan.from_json(download_file(page, "Download the plan"))
    assert plan.tables["plants.csv"].columns["soil"].role == "category"
    assert "edges/grows_in.csv" in plan.files

    click_button(page, "Save and use")
    explorer.wait_for_scores(page)
    expect(locate_summary(page)).to_contain_text("injected node")
    expect(page.locator("#caption")).to_contain_text("nursery")
    graph = heta.load_graph("nursery")
    assert [graph.nodes[name].num_features for name in ("plant", "garden")] == [8, 1]
    heta.delete_graph("nursery")


def test_wide_table_is_uploaded_attacked_and_exported_as_pdf(page, app, datasets):
    page.goto(make_tab_url(app, "data", "import", victims="rgcn"))
    upload_files(page, datasets / "movie_metadata.csv")
    search_and_select_option(page, "Label column", "genres")
    search_and_select_option(page, "Name column", "movie_title")
    for column in ("director_name", "actor_1_name", "actor_2_name"):
        search_and_select_option(page, "Columns that become linked nodes", column)
    search_and_select_option(page, "Features", "plot_keywords")
    expect(page.get_by_text("This is a multi-label task")).to_be_visible()
    for class_name in ("Action", "Comedy", "Drama"):
        search_and_select_option(page, "Classes", class_name)
    fill_text_input(page, "Labelled type", "film")
    expect(locate_summary(page)).to_contain_text("of 3 types")
    expect(page.get_by_role("cell", name="film-actor")).to_be_visible()
    fill_text_input(page, "Name", "My films")
    click_button(page, "Save and use")
    explorer.wait_for_scores(page)
    expect(locate_summary(page)).to_contain_text("injected nodes")
    click_button(page, "Export…")
    content = download_file(page, "PDF")
    assert find_pdf_violations(content, 3.33) == [] and "HeTa on My films" in extract_pdf_text(
        content
    )
    heta.delete_graph("My films")


def test_uploaded_graph_persists_in_new_server_and_can_be_deleted(page, app, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text.replace("label", "area"), "utf-8")
    other_graphs = list_user_graphs()
    other_run_ids = {saved_run.id for saved_run in heta.saved_runs()}
    page.goto(make_tab_url(app, "data", "import", victims="rgcn"))
    upload_files(page, [tmp_path / name for name in FILES])
    expect(page.get_by_text("No node has a label")).to_be_visible()
    expand_table(page, "paper.csv")
    search_and_select_option(page, "area", "label")
    click_button(page, "Save and use")
    expect(page).to_have_url(re.compile(rf"^{app}/\?graph=upload"))
    navigate_to_page(page, "Data", "Graph")
    expect(locate_summary(page)).to_contain_text("14 nodes of 2 types")

    run = heta.attack(heta.load_graph("upload"), "dice", rate=0.5)
    heta.export_run(run, tmp_path / "mine.heta", "My run")
    command = [sys.executable, "-c", "from heta_core.cli import main; main()", "app"]
    command += ["--plugin", str(ROOT / "examples/hgt_victim.py"), "--port"]
    with serve_app(command) as (url, _):
        page.goto(make_tab_url(url, "data", "import", victims="stock-hgt"))
        upload_files(page, tmp_path / "mine.heta", "run")
        click_button(page, "Import")
        expect(page.get_by_text("mine.heta was made on upload")).to_be_visible()
        select_dropdown_option(page, "Dataset", "upload")
        wait_until_idle(page)
        click_button(page, "Import")
        expect(locate_summary(page)).to_contain_text(
            "stock-hgt classified", timeout=LONG_TIMEOUT_MS
        )
        navigate_to_page(page, "Data", "Import")
        graph_row = page.locator('[class*="st-key-graph-upload-"]')
        click_button(graph_row, "Delete")
        click_button(page, "Delete permanently")
        expect(graph_row).to_have_count(0)
        expect(page.get_by_text("Your graphs")).to_have_count(1 if other_graphs else 0)
    assert list_user_graphs() == other_graphs
    [saved_run] = [item for item in heta.saved_runs() if item.id not in other_run_ids]
    assert saved_run.name == "My run"
    heta.delete_run(saved_run.id)
