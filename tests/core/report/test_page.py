"""The HTML report, in a browser."""

import numpy as np
import pyarrow as pa
from support.report_page import find_panel, get_center, get_column_texts, get_tick_labels

import freeride
from freeride import TableResult

SPECIAL_LABELS = [
    "<b>bold</b>",
    "</script><!--",
    "<a href='x'>y</a>",
    "&amp; %{x} $a$",
    "crème 茶",
    "007",
    "7",
]


def test_rules_are_drawn_searched_sorted_and_filtered(open_report, rules):
    page = open_report(rules)
    points = {(rule.support, rule.confidence) for rule in rules.to_pandas().itertuples()}
    assert find_panel(page, "Support and confidence").locator(".point").count() == len(points)
    assert sorted(get_tick_labels(find_panel(page, "Strongest rules"))) == [
        "bread",
        "jam",
        "milk",
        "tea",
    ]
    assert get_column_texts(page, 6) == ["2.000", "2.000", "1.600", "1.600", "0.400", "0.400"]

    page.get_by_role("button", name="count").click()
    assert get_column_texts(page, 3) == ["4", "4", "3", "3", "1", "1"]
    page.get_by_role("button", name="count").click()
    assert get_column_texts(page, 3) == ["1", "1", "3", "3", "4", "4"]

    page.get_by_label("Search").fill("TEA mi")
    assert get_column_texts(page, 3) == ["3", "3"]
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="jam").first.click()
    assert get_column_texts(page, 3) == ["1", "1", "4", "4"]
    page.get_by_label("Column").select_option("in consequent")
    assert list(zip(get_column_texts(page, 1), get_column_texts(page, 2), strict=True)) == [
        ("tea", "jam"),
        ("bread", "jam"),
    ]
    assert page.locator(".modebar-btn").count() > 0
    assert page.locator(".modebar-btn[data-title*='Share' i]").count() == 0


def test_a_million_rules_are_limited_to_the_top_ranked(open_report, tmp_path):
    baskets = np.random.default_rng(0).random((300, 13)) < 0.8
    item_lists = [np.flatnonzero(row).tolist() for row in baskets]
    rules = freeride.run("fpgrowth", item_lists, min_count=1, target="rules", min_confidence=0.01)
    assert len(rules) > 1_000_000
    page = open_report(rules)
    row_count = len(rules.report_contents().panels[-1].rows)
    assert 33_333 <= row_count <= 100_000
    assert page.get_by_role("status").inner_text().endswith(f"{row_count:,} of {len(rules):,}")
    assert "filter options of freeride report" in find_panel(page, "Rules").inner_text()
    assert (
        get_column_texts(page, 6)[0] == f"{rules.top(1, 'lift').to_arrow()['lift'][0].as_py():.3f}"
    )
    assert (tmp_path / "report.html").stat().st_size < 8e6 + 80 * row_count
    page.get_by_role("button", name="Next").click()
    assert page.get_by_role("status").inner_text().startswith("16\N{EN DASH}30 of")


def test_a_tree_folds_and_unfolds(open_report, tree):
    page = open_report(tree)
    levels = np.cumsum([len(level) for level in tree.nodes.list_levels()])
    nodes = page.locator(".node")
    assert nodes.count() == levels[3]
    page.get_by_role("button", name="Unfold a level").click()
    assert nodes.count() == levels[4]
    nodes.first.click()
    assert nodes.count() == 1
    nodes.first.click()
    assert nodes.count() == 3
    assert nodes.nth(1).locator(".condition").inner_text() == f"x <= {tree.nodes.threshold[0]!r}"
    widths = nodes.nth(1).locator(".segment").evaluate_all("all => all.map(one => one.style.width)")
    fractions = [float(width.rstrip("%")) / 100 for width in widths]
    np.testing.assert_allclose(fractions, tree.node_probabilities[1], atol=1e-3)

    assert get_tick_labels(find_panel(page, "Importances")) == ["x", "y"]
    cells = find_panel(page, "Confusion matrix").locator(".heatmap-label").all_text_contents()
    assert sorted(map(int, cells)) == sorted(tree.confusion.ravel())


def test_clusters_and_costs(open_report, clusters):
    page = open_report(clusters)
    assert find_panel(page, "Cluster sizes").locator(".bartext").all_text_contents() == ["3", "2"]
    assert get_tick_labels(find_panel(page, "Center profiles"), "x") == ["age", "flat", "pay"]
    profiles = find_panel(page, "Center profiles")
    assert profiles.locator(".cbtitle").text_content() == "standard deviations from the mean"
    page.mouse.move(*get_center(profiles.locator(".heatmap-label").filter(has_text="51")))
    assert profiles.get_by_role("tooltip").inner_text().startswith("cluster 0, age: 51\n+1.")
    costs = find_panel(page, "Pass by pass")
    assert len(get_tick_labels(costs)) == clusters.stats.passes + 2
    phases = costs.locator(".legendtext").all_text_contents()
    assert phases[:4] == ["reading", "local reduction", "waiting", "communication"]


def test_items_stay_text(open_report):
    baskets = [SPECIAL_LABELS[: count + 1] for count in range(len(SPECIAL_LABELS))]
    page = open_report(freeride.run("fpgrowth", baskets, min_count=1, max_length=1))
    assert (
        get_column_texts(page, 1)
        == get_tick_labels(find_panel(page, "Most frequent"))
        == SPECIAL_LABELS
    )
    assert page.locator("main a[href], tbody b").count() == 0

    pairs = [[item, "other"] for item in SPECIAL_LABELS]
    rules = freeride.run("fpgrowth", pairs, min_count=1, target="rules")
    graph = find_panel(open_report(rules), "Strongest rules")
    assert sorted(get_tick_labels(graph)) == sorted(SPECIAL_LABELS)
    graph.locator(".trace").nth(1).locator(".point").first.hover(force=True)
    assert graph.get_by_role("tooltip").inner_text().splitlines()[0] in [
        f"{item} → other" for item in SPECIAL_LABELS
    ]


def test_columns_and_classes_stay_text(open_report, tmp_path):
    name, label = SPECIAL_LABELS[0], SPECIAL_LABELS[1]
    table = pa.table({name: SPECIAL_LABELS * 20, label: SPECIAL_LABELS * 20})
    tree = freeride.run("spies", table, label=label, holdout=0.3)
    page = open_report(tree)
    assert page.title() == page.locator("h1").inner_text() == f"Decision tree for {label}"
    assert page.locator(".legend > span").all_inner_texts() == sorted(SPECIAL_LABELS)
    assert page.locator(".condition").nth(1).inner_text().startswith(f"{name} in {{")
    assert get_tick_labels(find_panel(page, "Confusion matrix"), "x") == sorted(SPECIAL_LABELS)
    assert get_tick_labels(find_panel(page, "Importances")) == [name]

    tree.plot().write_html(tmp_path / "plot.html")
    lines = (
        open_report(tmp_path / "plot.html", ".slice")
        .locator(".slicetext .line")
        .all_text_contents()
    )
    assert lines[2].startswith(f"{name} in {{")


def test_any_table_has_a_report(open_report):
    table = pa.table(
        {
            "id": [2**63 - 2, None, 2**63 - 1, 5],
            "<i>": [1.5, np.nan, -np.inf, 1e-9],
            "word": ["a\0\u202e", "b", "b", None],
            "blob": [b"\xff", None, b"", b"x"],
        }
    )
    page = open_report(TableResult(table))
    assert page.locator("th").all_inner_texts() == table.column_names
    assert get_column_texts(page, 2) == ["1.500", "", "-∞", "1.00e-9"]
    assert get_column_texts(page, 3) == ["a\\x00\\u202e", "b", "b", ""]
    assert get_tick_labels(find_panel(page, "word")) == ["b", "a\\x00\\u202e"]
    page.get_by_role("button", name="id", exact=True).click()
    assert get_column_texts(page, 1) == [str(2**63 - 1), str(2**63 - 2), "5", ""]
    assert "--stats" in page.locator(".notice").inner_text()
