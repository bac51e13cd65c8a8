"""Exports rules, or itemsets alone, as a PMML association model."""

from collections.abc import Iterator
from typing import Any

from freeride_plugins._utils.pmml import (
    format_element,
    format_start_tag,
    generate_document,
    infer_data_type,
)
from freeride_plugins.associations.coded_table import CodedTable

type Codes = tuple[int, ...]


def generate_lines(result: CodedTable) -> Iterator[str]:
    labels = result.labels.to_pylist()
    fields = [
        format_element("DataField", name="basket", optype="categorical", dataType="string"),
        format_element(
            "DataField", name="item", optype="categorical", dataType=infer_data_type(labels)
        ),
    ]
    return (f"{line}\n" for line in generate_document(fields, _generate_model(result, labels)))


def _generate_model(result: CodedTable, labels: list[Any]) -> Iterator[str]:
    basket_count, has_rules = result.metadata["baskets"], len(result.sides) == 2
    counts: dict[Codes, int] = {}
    supports, confidences = [], []
    for batch in result.read_coded_batches() if len(result) else ():
        for side in result.sides:
            side_counts = batch[f"{side}_count" if has_rules else "count"].to_pylist()
            counts.update(zip(map(tuple, batch[side].to_pylist()), side_counts, strict=True))
        supports.append(result.get_column(batch, "support").min(initial=1))
        if has_rules:
            confidences.append(result.get_column(batch, "confidence").min(initial=1))
    ids = {itemset: itemset_id for itemset_id, itemset in enumerate(counts, 1)}
    used_codes = sorted({code for itemset in ids for code in itemset})

    yield format_start_tag(
        "AssociationModel",
        functionName="associationRules",
        numberOfTransactions=basket_count,
        minimumSupport=min(supports, default=0),
        minimumConfidence=min(confidences, default=0),
        numberOfItems=len(used_codes),
        numberOfItemsets=len(ids),
        numberOfRules=len(result) * has_rules,
    )
    yield format_element(
        "MiningSchema",
        format_element("MiningField", name="basket", usageType="group"),
        format_element("MiningField", name="item", usageType="active"),
    )
    if has_rules:
        best_rule = format_element(
            "OutputField",
            name="rule",
            optype="categorical",
            dataType="string",
            feature="entityId",
            algorithm="exclusiveRecommendation",
            rankBasis="confidence",
            rank=1,
        )
        yield format_element("Output", best_rule)
    for code in used_codes:
        yield format_element("Item", id=code + 1, value=labels[code])
    for itemset, itemset_id in ids.items():
        items = (f'<ItemRef itemRef="{code + 1}"/>' for code in itemset)
        support = counts[itemset] / basket_count
        yield format_element(
            "Itemset", *items, id=itemset_id, support=support, numberOfItems=len(itemset)
        )
    if has_rules:
        yield from _generate_rules(result, ids)
    yield "</AssociationModel>"


def _generate_rules(result: CodedTable, ids: dict[Codes, int]) -> Iterator[str]:
    """The id of a rule is its row number, from 1."""
    rule_id = 0
    for batch in result.read_coded_batches():
        sides = (map(tuple, batch[side].to_pylist()) for side in result.sides)
        measures = result.compute_columns(batch, ("support", "confidence", "lift"))
        rows = zip(*sides, *(values.tolist() for values in measures), strict=True)
        for left, right, support, confidence, lift in rows:
            rule_id += 1
            yield (
                f'<AssociationRule id="{rule_id}" antecedent="{ids[left]}" '
                f'consequent="{ids[right]}" support="{support}" confidence="{confidence}" '
                f'lift="{lift}"/>'
            )
