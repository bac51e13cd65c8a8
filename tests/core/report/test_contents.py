"""The contents of reports, plots and notebook output."""

import sys
from xml.etree import ElementTree

import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
import pytest

import freeride
from freeride import TableResult, UsageError
from freeride.report import Chart, Listing, Report, bars


def get_panels(result):
    return {panel.title: panel for panel in result.report_contents().panels}


def test_every_chart_is_a_valid_figure(rules, tree, clusters):
    itemsets = freeride.run("fpgrowth", [["a", "b"], ["a"]], min_count=1)
    table = TableResult(pa.table({"n": range(1000), "word": ["x", "y"] * 500}))
    for result in rules, tree, clusters, itemsets, table:
        plottable = [each for each in get_panels(result).values() if not isinstance(each, Listing)]
        titles = [each.title for each in plottable] + ["Pass by pass"] * (result is not table)
        assert [result.plot(title).layout.title.text for title in titles] == titles
        assert result.plot().layout.title.text == titles[0]


def test_rules_are_plotted_by_support_confidence_and_lift(rules):
    points, frame = rules.plot().data[0], rules.to_pandas()
    assert sorted(zip(points.x, points.y, points.marker.color, strict=True)) == sorted(
        zip(frame.support, frame.confidence, frame.lift, strict=True)
    )


def test_the_graph_joins_each_rule_to_its_items(rules):
    figure = rules.plot("Strongest rules")
    edges, points = figure.data[:2]
    axes = {-1: figure.layout.yaxis, 1: figure.layout.yaxis2}
    ends = [index for index, x in enumerate(edges.x) if x is None]
    items_by_rule = {}
    for start, end in zip([-1, *ends], ends, strict=False):
        axis = axes[edges.x[end - 1]]
        item = axis.ticktext[np.abs(np.subtract(axis.tickvals, edges.y[end - 1])).argmin()]
        rule = points.hovertext[np.abs(np.subtract(points.y, edges.y[start + 1])).argmin()]
        items_by_rule.setdefault(rule.split("<br>")[0], []).append(item)
    assert len(items_by_rule) == len(rules)
    assert all(rule == " → ".join(items) for rule, items in items_by_rule.items())


def test_the_length_chart_counts_all_itemsets():
    itemsets = freeride.run("fpgrowth", [list(range(17))], min_count=1)
    assert itemsets.plot("By length").data[0].y[:3] == (17, 136, 680)
    assert get_panels(itemsets)["Itemsets"].note.startswith("The 100,000 most frequent of 131,071")


def test_profiles_share_one_scale_of_standard_deviations():
    table = pa.table({"far": [-2.0, -2, 2, 2], "flat": [0.1] * 4, "near": [-0.7, 0.5, -0.5, 0.7]})
    clusters = freeride.run("kmeans", table, init=np.array([[-2.0, 0, 0], [2, 0, 0]]))
    cells = clusters.plot("Center profiles").data[0]
    assert [list(row) for row in cells.text] == [["-2", "0.1", "-0.1"], ["2", "0.1", "0.1"]]
    z_score = 0.1 / np.std(table["near"].to_numpy())
    np.testing.assert_allclose(cells.z, [[-1, 0, -z_score], [1, 0, z_score]], atol=1e-3)
    assert (cells.zmin, cells.zmax, cells.showscale) == (-3, 3, True)


def test_profiles_without_standard_deviations_have_no_colours():
    clusters = freeride.run("kmeans", np.array([[0.0], [10]]), k=2)
    clusters.metadata.pop("standard_deviations")
    cells = clusters.plot("Center profiles").data[0]
    assert sorted(row[0] for row in cells.text) == ["0", "10"]
    assert not np.any(cells.z)
    assert not cells.showscale


def test_the_confusion_matrix_has_true_classes_in_rows(tree):
    cells = tree.plot("Confusion matrix").data[0]
    assert np.array(cells.text, int).tolist() == tree.confusion.tolist()


def test_a_large_tree_shows_its_top():
    # Counting 14 bits needs a complete tree, of 2^15 - 1 nodes.
    bits = np.arange(1 << 14)[:, None] >> np.arange(14) & 1
    tree = freeride.run("spies", bits.astype(float), label=bits.sum(axis=1), min_leaf=1)
    diagram = get_panels(tree)["Tree"]
    assert diagram.note.endswith("The top 20,001 of 32,767 nodes.")
    assert [node.cut for node in diagram.nodes] == [10_000 <= i < 16_383 for i in range(20_001)]


def test_histograms_count_all_rows_of_a_long_table():
    values = np.arange(20_000) % 4
    table = pa.table(
        {"n": values, "x": np.where(values, values * 1e-3, np.nan), "same": values * 0}
    )
    result = TableResult(pa.Table.from_batches(table.to_batches(3000)))
    counts = result.plot("n").data[0]
    assert (counts.x, counts.y) == ((0, 1, 2, 3), (5000,) * 4)
    assert sum(result.plot("x").data[0].y) == 15_000
    assert len(get_panels(result)["Rows"].rows) == 20_000


@pytest.mark.parametrize(
    ("value", "row_count", "note"),
    [
        (1, 100_000, ""),
        (1, 100_001, "The first 100,000 of 100,001 rows."),
        ("x" * 50_000, 1000, "The first 750 of 1,000 rows."),
    ],
    ids=["whole", "many rows", "long text"],
)
def test_a_listing_is_limited_by_rows_and_text_length(value, row_count, note):
    result = TableResult(pa.table({"value": pa.repeat(value, row_count)}))
    assert get_panels(result)["Rows"].note == note


@pytest.mark.parametrize(
    "create_result",
    [
        lambda: freeride.run("fpgrowth", [["a"], ["b"]], min_count=2),
        lambda: freeride.run("fpgrowth", [["a"], ["b"]], min_count=1, target="rules"),
        lambda: freeride.run("fpgrowth", [list(range(70))], min_count=1, count_only=True),
        lambda: freeride.run("spies", np.ones((2, 1)), label=[1, 1]),
        lambda: freeride.run("kmeans", np.ones((2, 1)), k=2),
        lambda: freeride.run("knn", np.eye(3), queries=np.eye(3), k=2, label=["a", "b", "b"]),
        lambda: TableResult(pa.table({})),
    ],
)
def test_minimal_results_have_reports(create_result, tmp_path):
    result = create_result()
    result.report(tmp_path / "page.html")
    assert (
        f"<title>{result.report_contents().title}</title>" in (tmp_path / "page.html").read_text()
    )
    assert ElementTree.fromstring(result._repr_html_()).tag in ("div", "pre")


def test_a_result_can_override_its_report(tmp_path):
    class CustomResult(TableResult):
        def report_contents(self):
            line = Chart("Line", go.Figure(go.Scatter(y=np.array([3.0, 4.0]))))
            return Report("Custom", {"total": "42"}, [Chart("Bars", bars(["a"], [1], "n")), line])

    result = CustomResult(pa.table({"a": [1]}))
    result.report(tmp_path / "page.html")
    assert '"facts":[["total","42"]]' in (tmp_path / "page.html").read_text()
    assert result.plot("line").data[0].type == "scatter"
    with pytest.raises(UsageError, match="Did you mean 'Bars'"):
        result.plot("Bar")


def test_notebooks_get_a_table_of_text():
    baskets = [["<b>", "a & b"]] + [[f"item {number}"] for number in range(20)] + [["<b>"]]
    element = ElementTree.fromstring(freeride.run("fpgrowth", baskets, min_count=1)._repr_html_())
    assert [cell.text for cell in element.iter("th")] == ["items", "count", "support"]
    assert [cell.text for cell in element.iter("td")][:2] == ["<b>", "2"]
    assert element[-1].text == "... and 8 more"


def test_label_values_in_the_options_are_not_embedded(tmp_path):
    freeride.run("knn", np.eye(2), queries=np.eye(2)[:1], k=1, label=["near", "private"]).report(
        tmp_path / "page.html"
    )
    data = (tmp_path / "page.html").read_text().split('id="data">')[1].split("</script>")[0]
    assert "near" in data
    assert "private" not in data


def test_without_plotly_the_error_says_what_to_install(rules, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    for call in rules.plot, lambda: rules.report(tmp_path / "page.html"):
        with pytest.raises(UsageError, match="pip install plotly"):
            call()
