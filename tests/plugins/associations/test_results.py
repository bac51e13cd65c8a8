"""Measures, sorting, pandas frames, loading and MPI."""

import copy
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from support.association_data import LABELS, generate_baskets, get_rows
from support.itemset_oracle import to_mapping

import freeride
from freeride_plugins.associations import Count, Itemsets, Rules
from freeride_plugins.associations.io.frames import FrozenList, to_object_column
from freeride_plugins.associations.rules.measures import ContingencyTable


@pytest.fixture(scope="module")
def rules():
    return freeride.run("fpgrowth", generate_baskets(), min_count=3).rules(
        min_confidence=0.3, measures="all"
    )


def test_measures_follow_their_definitions(rules):
    for row in get_rows(rules)[::7]:
        both, left, right = (row[name] for name in Rules.count_columns)
        table = [[both, left - both], [right - both, 60 - left - right + both]]
        s, a, c = both / 60, left / 60, right / 60
        fisher = stats.fisher_exact(table, alternative="greater")
        expected = {
            "support": s,
            "confidence": s / a,
            "lift": s / a / c,
            "leverage": s - a * c,
            "conviction": (1 - c) / (1 - s / a) if both < left else np.inf,
            "zhang": (s - a * c) / max(s * (1 - a), a * (c - s)),
            "jaccard": s / (a + c - s),
            "certainty": (s / a - c) / (1 - c),
            "kulczynski": (s / a + s / c) / 2,
            "cosine": s / (a * c) ** 0.5,
            "odds_ratio": fisher.statistic,
            "chi_squared": stats.chi2_contingency(table, correction=False).statistic,
            "fisher_p": fisher.pvalue,
        }
        assert list(row)[5:] == list(expected)
        assert {name: row[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("n", [1, 7, 500, 100_000, 10**9])
def test_fishers_p_at_any_size(n):
    random = np.random.default_rng(n)
    left, right = np.ceil(n * random.random((2, 12 if n > 10**6 else 300)) ** 3)
    if n > 10**6:
        left = left % 1000 + 1  # scipy's time grows with the counts.
    mean = left * right / n
    both = np.rint(mean + random.normal(0, 5, len(mean)) * np.sqrt(mean + 1))
    both = np.clip(both, np.maximum(left + right - n, 0), np.minimum(left, right))
    expected = stats.hypergeom.sf(both - 1, n, left, right)
    actual = ContingencyTable(both, left, right, n).compute_measure("fisher_p")
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-300)


@pytest.mark.parametrize("correction", ["bonferroni", "none"])
def test_significance_tests_the_rules_that_the_other_options_give(rules, correction):
    level = 0.2 / (len(rules) if correction == "bonferroni" else 1)
    options = {"min_count": 3, "min_confidence": 0.3, "significance": 0.2, "correction": correction}
    significant = freeride.run("fpgrowth", generate_baskets(), target="rules", **options)
    passing = [row["fisher_p"] <= level for row in get_rows(rules)]
    assert 0 < len(significant) < len(rules)
    assert set(to_mapping(significant)) == set(compress(to_mapping(rules), passing))
    assert "fisher_p" in significant.to_arrow().column_names


@pytest.mark.parametrize("by", ["lift", "count", "fisher_p", "conviction"])
def test_sort_and_top(rules, by):
    ordered = rules.sort(by)
    values = ordered.to_arrow()[by].to_pylist()
    assert values == sorted(values, reverse=by != "fisher_p")
    assert to_mapping(ordered) == to_mapping(rules)
    assert get_rows(rules.top(9, by)) == get_rows(ordered)[:9]
    assert rules.sort(by, reverse=True).to_arrow()[by].to_pylist() == values[::-1]


def test_pandas_sides_are_immutable_lists(rules):
    frame, rows = rules.to_pandas(), get_rows(rules)
    assert frame.to_dict("records") == rows == copy.deepcopy(frame.to_dict("records"))
    assert pa.table(frame)["antecedent"].to_pylist() == [row["antecedent"] for row in rows]
    assert frame["consequent"].str.join("+")[0] == "+".join(rows[0]["consequent"])
    assert len(frame.explode("consequent")) == sum(len(row["consequent"]) for row in rows)
    assert frame.groupby("consequent").ngroups == len({tuple(row["consequent"]) for row in rows})
    side, one_hot = frame["antecedent"].iloc[-1], pd.DataFrame(columns=LABELS)
    assert list(one_hot[side]) == list(one_hot.loc[:, side]) == side
    with pytest.raises(TypeError, match="immutable"):
        side.append("jam")


@pytest.mark.parametrize("code", [np.int8, np.int16, np.int32])
def test_deduplication_shares_exactly_the_equal_lists(code):
    random = np.random.default_rng(0)
    lists = [random.integers(0, 3, random.integers(12)).tolist() for _ in range(5000)]
    array = pa.array(lists, pa.list_(pa.from_numpy_dtype(code)))
    column = to_object_column(
        [array[:7], array[7:7], array[7:]], [0, 1, 2], FrozenList, deduplicate=True
    )
    assert column.tolist() == lists
    assert len(set(map(id, column))) == len(set(map(tuple, lists)))


def test_top_over_many_batches():
    itemsets = freeride.run("fpgrowth", generate_baskets(300, range(22)), min_count=2, memory="2MB")
    assert len(list(itemsets.batches())) > 2
    assert get_rows(itemsets.top(700)) == get_rows(itemsets.sort().top(700))
    assert itemsets.summary().splitlines()[2].split()[:2] == [
        "1",
        str(get_rows(itemsets.top(1))[0]["count"]),
    ]


@pytest.mark.filterwarnings("ignore::freeride.DataWarning")
@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("labels", [LABELS, [7, -1, 10**12, 3]])
@pytest.mark.parametrize("min_count", [3, 1000])
def test_loaded_result_behaves_like_a_fresh_one(tmp_path, suffix, labels, min_count):
    def save_and_load(result):
        result.save(tmp_path / f"result{suffix}")
        loaded = freeride.load(tmp_path / f"result{suffix}")
        assert type(loaded) is type(result)
        assert get_rows(loaded) == get_rows(result) == loaded.to_pandas().to_dict("records")
        assert loaded.summary() == result.summary()
        assert (loaded.plugin, loaded.options["min_count"]) == ("fpgrowth", min_count)
        return loaded

    itemsets = freeride.run("fpgrowth", generate_baskets(labels=labels), min_count=min_count)
    assert isinstance(itemsets, Itemsets)
    rules = save_and_load(itemsets).rules(measures="jaccard")
    assert to_mapping(rules) == to_mapping(itemsets.rules())
    assert list(save_and_load(rules).recommend(labels[:1])) == list(rules.recommend(labels[:1]))
    assert to_mapping(save_and_load(rules).filter(labels[0])) == to_mapping(rules.filter(labels[0]))
    assert len(save_and_load(rules.filter(labels[0]))) == len(rules.filter(labels[0]))
    count = freeride.run(
        "fpgrowth", generate_baskets(labels=labels), min_count=min_count, count_only=True
    )
    assert isinstance(save_and_load(count), Count)
    assert len(count) == len(itemsets)


@pytest.mark.mpi
@pytest.mark.parametrize(
    "options",
    [
        {"target": "rules", "min_count": 3, "significance": 0.5, "correction": "none"},
        {"target": "rules", "top_k": 50, "consequent": [1, 2], "include": 3},
        {"target": "rules", "min_count": 3, "min_lift": 1000},
        {"target": "closed", "top_k": 70, "min_length": 2},
        {"target": "maximal", "min_count": 4, "include": 0},
        {"min_count": 2, "count_only": True},
        {"top_k": 100, "include": 20},
        {"top_k": 100, "target": "rules", "consequent": 20},
    ],
)
def test_ranks_give_the_same_rows(comm, options):
    baskets = generate_baskets(200, range(14))
    if 20 in options.values():  # The itemsets of this basket all tie.
        baskets.append(list(range(20, 60)))
    one_rank = freeride.run("fpgrowth", baskets, chunk_rows=30, **options)
    all_ranks = freeride.run("fpgrowth", baskets, chunk_rows=30, comm=comm, **options)
    assert get_rows(all_ranks) == get_rows(one_rank)
    assert all_ranks.notes[-1] == one_rank.notes[-1]


@pytest.mark.mpi
@pytest.mark.parametrize("options", [{}, {"consequent": 1}])
def test_ranks_give_the_same_rules_out_of_core(comm, options):
    baskets, options = (
        generate_baskets(200, range(18)),
        {"target": "rules", "min_count": 3, **options},
    )
    one_rank = freeride.run("fpgrowth", baskets, **options)
    options |= {"working_memory": 270_000}
    all_ranks = freeride.run("fpgrowth", baskets, chunk_rows=30, threads=1, comm=comm, **options)
    assert all_ranks.stats.passes > one_rank.stats.passes
    assert get_rows(all_ranks) == get_rows(one_rank)
