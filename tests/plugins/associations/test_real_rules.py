import csv

import numpy as np
import pyarrow.compute as pc

import freeride

BAKERY = {"basket": "Transaction", "item": "Item"}


def test_the_rules_of_public_data_agree_with_other_miners(real_data):
    with (real_data / "baskets/expected.tsv").open() as lines:
        rows = [row for row in csv.DictReader(lines, delimiter="\t") if row["target"] == "rules"]
    assert rows
    for row in rows:
        rules = freeride.run(
            "fpgrowth",
            real_data / f"baskets/{row['file']}.xz",
            target="rules",
            min_count=int(row["min_count"]),
            min_confidence=float(row["min_confidence"]),
            **(BAKERY if row["file"].startswith("Bread") else {}),
        ).to_arrow()
        lengths = sum(len(pc.list_flatten(rules[side])) for side in ("antecedent", "consequent"))
        expected = [int(row[name]) for name in ("n_results", "sum_of_counts", "sum_of_lengths")]
        assert [len(rules), pc.sum(rules["count"]).as_py(), lengths] == expected, row


def test_significance_on_the_bakery_data(real_data):
    def mine(**extra_options):
        options = (
            {"target": "rules", "min_support": 0.001, "min_confidence": 0.1}
            | BAKERY
            | extra_options
        )
        return freeride.run("fpgrowth", real_data / "baskets/BreadBasket_DMS.csv.xz", **options)

    lifts = mine().to_arrow()["lift"].to_numpy()
    assert (len(lifts), np.sum(lifts <= 1)) == (625, 172)
    significant = mine(significance=0.01)
    assert len(significant) == 89
    assert "Bonferroni's correction over 625 rules" in significant.notes[-1]
