"""The filter options of `freeride report`, and the names in a page's heading."""

import json

import pytest

import freeride
from freeride.cli.report import report_command


def write_report(result, tmp_path, arguments="", file_name="result.arrow"):
    """Save `result`, run `freeride report` on it in this process, and return the page's data."""
    result.save(tmp_path / file_name)
    paths = [str(tmp_path / file_name), "-o", str(tmp_path / "report.html")]
    report_command.main([*paths, *arguments.split()], standalone_mode=False)
    page = (tmp_path / "report.html").read_text()
    return json.loads(page.split('id="data">')[1].split("</script>")[0])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--include tea --exclude jam", {"tea milk", "milk tea"}),
        ("--antecedent jam", {"jam bread", "jam tea"}),
        ("--consequent jam --min-confidence 0.8", {"bread jam"}),
        ("--min-support 0.4", {"bread jam", "jam bread"}),
        ("--min-lift 2", {"tea milk", "milk tea"}),
    ],
)
def test_options_filter_the_rules(rules, tmp_path, arguments, expected):
    data = write_report(rules, tmp_path, arguments)
    listing = data["result"]["panels"][-1]
    sides = zip(*(column["values"] for column in listing["columns"][:2]), strict=True)
    assert {" ".join(listing["labels"][i] for i in a + b) for a, b in sides} == expected
    assert sorted(data["filters"]) == sorted(each.strip() for each in arguments.split("--")[1:])


def test_a_filter_that_the_result_lacks_is_refused(tree, tmp_path):
    itemsets = freeride.run("fpgrowth", [["a", "b"], ["a"]], min_count=1)
    assert write_report(itemsets, tmp_path, "--min-support 1")["result"]["panels"][-1]["total"] == 1
    with pytest.raises(freeride.UsageError, match="has no filter --min-lift"):
        write_report(itemsets, tmp_path, "--include a --min-lift 2")
    with pytest.raises(freeride.UsageError, match="has no filter --include"):
        write_report(tree, tmp_path, "--include a", "tree.json")


def test_filters_accumulate_and_raise_the_minimum_count(rules):
    filtered = rules.filter(min_support=0.25).filter("jam").top(1, "lift")
    assert filtered.report_contents().filters == [
        "min-support 0.25",
        "include jam",
        "top 1 by lift",
    ]
    assert filtered.metadata["min_count"] == 3
    with pytest.raises(freeride.UsageError, match=r"--min-confidence must be .* at most 1"):
        rules.filter(min_confidence=50)


def test_a_page_names_its_input_and_filters(open_report, tmp_path):
    (tmp_path / "sales <b>.dat").write_text("1 2\n1\n")
    itemsets = freeride.run("fpgrowth", tmp_path / "sales <b>.dat", min_count=1)
    write_report(itemsets, tmp_path, "--include 2")
    page = open_report(tmp_path / "report.html")
    sources = page.locator(".sources span").all_inner_texts()
    assert sources == ["Input sales <b>.dat", "Result file result.arrow"]
    assert page.locator(".filtered").inner_text().startswith("Filtered report: include 2.")
    assert page.locator("tbody tr").count() == 2
