"""Filtering, selecting, copying and navigating in a report, on a desktop and on a phone."""

import csv
import html
import io

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect
from support.report_page import (
    find_panel,
    get_center,
    get_column_texts,
    get_tick_labels,
    is_horizontally_inside,
)

import freeride
from freeride import TableResult

DESKTOP_WIDTH, PHONE_WIDTH = 1280, 390
at_both_widths = pytest.mark.parametrize("width", [DESKTOP_WIDTH, PHONE_WIDTH])


@pytest.fixture(scope="module")
def many_rules():
    """More than 5,000 rules of nine items with long names."""
    baskets = np.random.default_rng(0).random((400, 9)) < np.linspace(0.35, 0.8, 9)
    item_lists = [[f"product {i} with a long name" for i in np.flatnonzero(x)] for x in baskets]
    return freeride.run("fpgrowth", item_lists, min_count=8, target="rules", min_confidence=0.1)


def download_csv(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return download.value.path().read_bytes().decode("utf-8-sig")


def copy_selection(page, first, last):
    """Select from the element `first` through `last`, copy, and return the pasted text."""
    page.evaluate(
        """([first, last]) => {
            document.activeElement.blur();
            getSelection().setBaseAndExtent(first, 0, last, last.childNodes.length);
        }""",
        [first.element_handle(), last.element_handle()],
    )
    page.keyboard.press("Control+C")
    page.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
    page.keyboard.press("Control+V")
    return page.locator("textarea").last.input_value()


def get_dot_row_count(chart):
    return chart.locator(".js-plotly-plot").evaluate("plot => plot.data[0].dots.flat().length")


@at_both_widths
def test_filters_apply_to_the_table_charts_and_download(open_report, many_rules, width):
    page, frame = open_report(many_rules, width=width), many_rules.to_pandas()
    scatter, graph = find_panel(page, "Support and confidence"), find_panel(page, "Strongest rules")
    assert get_dot_row_count(scatter) == len(many_rules) > 5000

    item = "product 5 with a long name"
    page.get_by_label("Item", exact=True).select_option(item)
    page.get_by_label("Column").select_option("in consequent")
    assert get_dot_row_count(scatter) == sum(item in items for items in frame.consequent)
    page.get_by_label("Exactly this item").check()
    frame = frame[[items == [item] for items in frame.consequent]]
    for name, minimum in ("support", 0.03), ("confidence", 0.625), ("lift", 1.02):
        page.get_by_label(f"Minimum {name}").fill(str(minimum))
        previous_count, frame = len(frame), frame[frame[name] >= minimum]
        assert 0 < get_dot_row_count(scatter) == len(frame) < previous_count
    assert page.get_by_role("status").inner_text().endswith(f" of {len(frame)}")
    assert [label[:9] for label in get_tick_labels(graph, "y2")] == ["product 5"]
    rows = csv.DictReader(io.StringIO(download_csv(page)))
    assert {(row["antecedent"], row["consequent"], float(row["lift"])) for row in rows} == {
        ("|".join(rule.antecedent), item, rule.lift) for rule in frame.itertuples()
    }

    page.get_by_label("Minimum lift").fill("1000")
    assert page.get_by_role("status").inner_text() == "No match"
    expect(page.locator(".scatterlayer .point")).to_have_count(0)
    page.get_by_role("button", name="Clear filters").click()
    assert get_dot_row_count(scatter) == len(many_rules)
    assert all(
        is_horizontally_inside(x, page.locator(".listing")) for x in page.locator("th").all()
    )
    assert is_horizontally_inside(page.locator("td").last, page.locator(".listing"))
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_page_draws_the_same_graph_as_plot_and_zooming_separates_dots(open_report, many_rules):
    page, figure = open_report(many_rules), many_rules.plot("Strongest rules")
    plot = find_panel(page, "Strongest rules").locator(".js-plotly-plot")
    edges, points, left, right = plot.evaluate("plot => plot.data")
    np.testing.assert_allclose(np.array(edges["y"], float), np.array(figure.data[0].y, float))
    np.testing.assert_allclose(points["marker"]["size"], figure.data[1].marker.size)
    for trace, expected in zip((left, right), figure.data[2:], strict=True):
        assert tuple(map(html.unescape, trace["hovertext"])) == expected.hovertext

    scatter = find_panel(page, "Support and confidence")
    x, y = get_center(scatter.locator(".nsewdrag"))
    page.mouse.move(x - 150, y - 60)
    page.mouse.down()
    page.mouse.move(x, y + 60, steps=2)
    page.mouse.up()
    plot, frame = scatter.locator(".js-plotly-plot"), many_rules.to_pandas()
    page.wait_for_function(
        "([plot, count]) => plot.data[0].dots.flat().length < count",
        arg=[plot.element_handle(), len(frame)],
    )
    layout = plot.evaluate("plot => plot.layout")
    supports = np.log10(frame.support) if layout["xaxis"]["type"] == "log" else frame.support
    is_visible = supports.between(*layout["xaxis"]["range"])
    is_visible &= frame.confidence.between(*layout["yaxis"]["range"])
    assert get_dot_row_count(scatter) == is_visible.sum() > 0


@at_both_widths
def test_clicking_a_dot_lists_its_stacked_rules(open_report, rules, width):
    page = open_report(rules, width=width)
    click = page.touchscreen.tap if width == PHONE_WIDTH else page.mouse.click
    dots = find_panel(page, "Support and confidence").locator(".point")
    assert dots.count() == 4
    click(*get_center(dots.nth(1)))
    expect(page.locator("tbody tr")).to_have_count(2)
    assert sorted(get_column_texts(page, 1)) == ["bread", "jam"]
    expect(page.locator("tbody tr").last).to_be_in_viewport()
    assert len(download_csv(page).splitlines()) == 3
    page.get_by_role("button", name="Clear selected dot").click()
    assert page.locator("tbody tr").count() == len(rules)


def test_on_a_phone_tooltips_are_complete_and_swiping_scrolls(open_report):
    items = [f"{letter * 20} {letter * 20} {letter * 20}" for letter in "abcd"]
    rules = freeride.run("fpgrowth", [items, ["other"]], min_count=1, target="rules")
    page = open_report(rules, width=PHONE_WIDTH)
    scatter = find_panel(page, "Support and confidence")
    plot = scatter.locator(".js-plotly-plot")
    x, y = get_center(scatter.locator(".point"))
    ranges = plot.evaluate("plot => [plot.layout.xaxis.range, plot.layout.yaxis.range]")
    scroll_position, session = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for step, event_type in enumerate(["touchStart", *["touchMove"] * 4, "touchCancel"]):
        points = [{"x": x - 8 * step, "y": y - 30 * step}] * (event_type != "touchCancel")
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    page.wait_for_function("position => scrollY > position", arg=scroll_position)
    assert plot.evaluate("plot => [plot.layout.xaxis.range, plot.layout.yaxis.range]") == ranges

    page.get_by_label("Search").fill("aa bb cc dd")  # Keeps the 14 rules of all four items.
    page.mouse.move(*get_center(scatter.locator(".point")))
    tooltip = scatter.get_by_role("tooltip")
    assert all(item in tooltip.inner_text() for item in items)
    assert tooltip.inner_text().endswith("and 13 more at this dot")
    assert is_horizontally_inside(tooltip, scatter)


@at_both_widths
def test_copied_and_downloaded_labels_are_separated_text(open_report, tmp_path, width):
    labels = ["=1+1", '"=2"', "@a", "-1", "+a", "'q", "a\t=3", "b\n=4", "c,=5", "p|\\", "é\u200b"]
    table = pa.table(
        {"=items": [[label, "jam"] for label in labels], "text": labels, "n": range(-1, 10)}
    )
    page = open_report(TableResult(table), width=width)
    TableResult(table).save(tmp_path / "expected.csv")
    expected = (tmp_path / "expected.csv").read_text()
    assert download_csv(page) == expected

    cells = page.locator("th, td")
    pasted = copy_selection(page, cells.first, cells.last)
    assert list(csv.reader(io.StringIO(pasted), "excel-tab")) == list(
        csv.reader(io.StringIO(expected))
    )
    assert copy_selection(page, cells.nth(3), cells.nth(5)) == "'=1+1|jam\t'=1+1\t-1"
    assert copy_selection(page, cells.nth(3), cells.nth(3)) == "'=1+1|jam"
    assert copy_selection(page, cells.nth(4), cells.nth(4)) == "'=1+1"


@at_both_widths
def test_unfolding_keeps_the_open_path_and_shows_nodes(open_report, width):
    # Counting 8 bits needs a complete tree.
    bits = np.arange(1 << 8)[:, None] >> np.arange(8) & 1
    tree = freeride.run("spies", bits.astype(float), label=bits.sum(axis=1), min_leaf=1)
    page = open_report(tree, width=width)
    nodes, viewport = page.locator(".node"), page.locator(".diagram .scroll")
    for _ in range(3):
        nodes.last.click()
    assert nodes.count() == 15 + 6
    clicked_node = page.locator(".node[aria-expanded=true]").last.element_handle()
    page.get_by_role("button", name="Unfold a level").click()
    assert nodes.count() == 21 + 2 * 11
    page.get_by_role("button", name="Fold a level", exact=True).click()
    assert nodes.count() == 21
    for _ in range(5):
        page.get_by_role("button", name="Unfold a level").click()
        node_box, box = clicked_node.bounding_box(), viewport.bounding_box()
        assert 0 <= node_box["y"] - box["y"] <= box["height"] - node_box["height"]
        assert 0 <= node_box["x"] - box["x"] <= box["width"] - node_box["width"]
    assert nodes.count() == len(tree)


def test_a_long_category_list_is_readable_by_touch(open_report):
    cities = [f"city number {index:03}" for index in range(120)]
    table = pa.table({"city": [*cities, None] * 3, "kind": (["a", "b"] * 60 + ["b"]) * 3})
    tree = freeride.run("spies", table, label="kind", min_leaf=1)
    page = open_report(tree, width=PHONE_WIDTH)
    _, left, right = page.locator(".condition").all_inner_texts()
    assert right.endswith("} or missing")
    assert left.endswith("}")
    page.get_by_role("button", name="Details").nth(1).tap()
    dialog = page.get_by_role("dialog")
    assert sum(city in dialog.inner_text() for city in cities) == 60
    assert is_horizontally_inside(dialog, page.locator("body"))
    page.get_by_role("button", name="Close").tap()
    expect(dialog).to_be_hidden()
