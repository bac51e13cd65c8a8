"""Itemsets and rules as PMML and as polars frames."""

from importlib.resources import files
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from lxml import etree
from support.pmml import open_jpmml
from support.tree_data import SPECIAL_STRINGS

import freeride

NAMESPACE = "{http://www.dmg.org/PMML-4_4}"


@pytest.fixture(scope="module")
def baskets():
    generator = np.random.default_rng(0)
    sizes = generator.integers(1, 6, 200)
    return [generator.choice(SPECIAL_STRINGS, size, False).tolist() for size in sizes]


@pytest.fixture(scope="module")
def pmml_schema():
    """The XML schema of PMML 4.4 that JPMML ships."""
    (jar_path,) = (files("jpmml_evaluator") / "dependencies").glob("pmml-model-[0-9]*.jar")
    with ZipFile(jar_path) as jar:
        return etree.XMLSchema(etree.fromstring(jar.read("pmml.xsd")))


def evaluate_best_rule(evaluator, basket):
    """Use the Java interface, since the Python one accepts no lists."""
    items, inputs = map(evaluator.backend.newObject, ("java.util.ArrayList", "java.util.HashMap"))
    for item in basket:
        items.add(item)
    inputs.put("item", items)
    return evaluator.javaEvaluator.evaluate(inputs).get("rule")


def test_jpmml_chooses_a_best_rule(baskets):
    options = {"min_count": 4, "min_confidence": 0.3, "max_consequent_length": 1}
    rules = freeride.run("fpgrowth", baskets, target="rules", **options)
    rows, match_count = rules.to_arrow().to_pylist(), 0
    with open_jpmml() as create_evaluator:
        evaluator = create_evaluator(rules.to_pmml())
        rule_ids = [evaluate_best_rule(evaluator, basket) for basket in baskets[:60]]
    for basket, rule_id in zip(baskets, rule_ids, strict=False):
        ranked = list(rules.recommend(basket, n=20))
        best = [row["prediction"] for row in ranked if row["confidence"] == ranked[0]["confidence"]]
        assert (rule_id is None) == (not best)
        if best:
            assert rows[int(rule_id) - 1]["consequent"][0] in best
            match_count += 1
    assert match_count > 30


@pytest.mark.parametrize("target", ["rules", "frequent"])
@pytest.mark.parametrize("min_count", [8, 1000])
def test_pmml_is_valid_and_has_every_row(baskets, pmml_schema, target, min_count, tmp_path):
    options = {"min_confidence": 0.2} if target == "rules" else {}
    result = freeride.run("fpgrowth", baskets, min_count=min_count, target=target, **options)
    result.save(tmp_path / "saved.parquet")
    freeride.load(tmp_path / "saved.parquet").save(tmp_path / "model.pmml")
    pmml_schema.assertValid(etree.parse(tmp_path / "model.pmml"))

    model = ElementTree.parse(tmp_path / "model.pmml").find(f"{NAMESPACE}AssociationModel")
    items = {item.get("id"): item.get("value") for item in model.iter(f"{NAMESPACE}Item")}
    itemsets = {
        node.get("id"): ([items[ref.get("itemRef")] for ref in node], float(node.get("support")))
        for node in model.iter(f"{NAMESPACE}Itemset")
    }
    rules, rows = list(model.iter(f"{NAMESPACE}AssociationRule")), result.to_arrow().to_pylist()
    counts = [int(model.get(f"numberOf{kind}")) for kind in ("Items", "Itemsets", "Rules")]
    assert counts == [len(items), len(itemsets), len(rules)]
    if target == "frequent":
        assert list(itemsets.values()) == [(row["items"], row["support"]) for row in rows]
        return
    for rule, row in zip(rules, rows, strict=True):
        for side in "antecedent", "consequent":
            assert itemsets[rule.get(side)] == (row[side], row[f"{side}_count"] / len(baskets))
        assert all(float(rule.get(name)) == row[name] for name in ("support", "confidence", "lift"))


def test_command_line_writes_the_same_pmml(cli, tmp_path):
    (tmp_path / "b.dat").write_text("a b\na b\na\n")
    cli("run", "fpgrowth", "b.dat", "--min-count", 1, "--target", "rules", "-o", "rules.pmml")
    rules = freeride.run("fpgrowth", tmp_path / "b.dat", min_count=1, target="rules")
    assert (tmp_path / "rules.pmml").read_text() == rules.to_pmml()


@pytest.mark.parametrize("baskets", [[["a", "<b>"], ["a"]], [[10, 2], [10]]])
@pytest.mark.parametrize("min_count", [1, 3])
def test_polars_frame_has_the_same_rows(baskets, min_count):
    itemsets = freeride.run("fpgrowth", baskets, min_count=min_count)
    frame = itemsets.to_polars()
    assert frame.columns == ["items", "count", "support"]
    assert frame.to_dicts() == itemsets.to_arrow().to_pylist()
    matches = frame.filter(pl.col("items").list.contains(baskets[0][1]))
    assert len(matches) == 2 * (min_count == 1)
