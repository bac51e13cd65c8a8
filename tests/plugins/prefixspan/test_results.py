"""What a result can do: save, load, filter, evaluate, match, predict and report."""

import csv
import math
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import sequence_oracle as oracle
from support.sequence_data import (
    LOG_COLUMNS,
    choose_time_limits,
    generate_small_sequences,
    mine_log,
    parse_sequences,
    to_counts,
    to_event_log,
)

import freeride
from freeride import DataWarning, InputError, UsageError
from freeride_plugins.prefixspan import parse_pattern

pytestmark = pytest.mark.filterwarnings("ignore::freeride.DataWarning")

SEQUENCES = parse_sequences("p@1 q@1 r@2 p@3", "q@5 p@5 r@6 p@9", "p r s", "s p")


@pytest.fixture(params=["frequent", "rules"])
def result(request):
    return mine_log(SEQUENCES, target=request.param, min_count=2, max_gap=3)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_saved_result_loads_with_its_time_limits(result, suffix, tmp_path):
    result.save(path := tmp_path / f"result{suffix}")
    loaded = freeride.load(path)
    assert type(loaded) is type(result)
    assert loaded.to_arrow().to_pylist() == result.to_arrow().to_pylist()
    other = to_event_log(parse_sequences("p@0 r@3", "p@0 r@4"))
    recounted = loaded.evaluate(other, **LOG_COLUMNS)
    assert to_counts(recounted)[("p",), ("r",)] == (1 if len(result.sides) == 1 else (1, 2, 2))
    recounted.save(path)
    assert to_counts(freeride.load(path)) == to_counts(recounted)


def test_damaged_file_is_refused(tmp_path):
    mine_log(SEQUENCES, min_count=2).save(path := tmp_path / "result.parquet")
    metadata = pq.read_metadata(path).metadata
    for patterns in [[["p"], []]], [["p"]], [[[None]]]:
        pq.write_table(pa.table({"sequence": patterns, "count": [2]}, metadata=metadata), path)
        with pytest.raises(InputError, match="damaged"):
            freeride.load(path)


def test_csv_is_reversible(tmp_path):
    events = [["a > b", "c|d"], [" e\\", '"f",'], [">"]]
    result = freeride.run("prefixspan", [events], min_count=1)
    result.save(path := tmp_path / "result.csv")
    with path.open(newline="") as file:
        patterns = [parse_pattern(row["sequence"]) for row in csv.DictReader(file)]
    assert patterns == result.to_arrow()["sequence"].to_pylist()
    assert events in patterns


def test_conversions(result):
    rows = result.to_arrow().to_pylist()
    assert result.to_pandas().to_dict("records") == rows
    assert result.to_pandas().iloc[:, 0].nunique() > 3
    assert result.to_polars().to_dicts() == rows
    assert pickle.loads(pickle.dumps(result)).to_arrow().to_pylist() == rows
    assert "in 4 sequences" in result.summary()


def test_filter_counts_a_repeated_item_once(result):
    def get_items(pattern):
        return {item for event in pattern for item in event}

    expected = [p for p in to_counts(result) if get_items(p) == {"p", "r"}]
    assert (("p",), ("r",), ("p",)) in expected
    assert list(to_counts(result.filter(["p", "r"], exclude=["q", "s"]))) == expected


def test_rules_of_patterns_equal_mined_rules():
    options = {"min_confidence": 0.6, "min_lift": 0.7}
    rules = mine_log(SEQUENCES, min_count=2).rules(**options)
    expected = mine_log(SEQUENCES, min_count=2, target="rules", **options)
    assert rules.to_arrow() == expected.to_arrow()
    row = rules.filter(antecedent="q", consequent="r").to_arrow().to_pylist()[0]
    assert (row["support"], row["confidence"], row["lift"]) == (0.5, 1, 4 / 3)
    with pytest.raises(UsageError, match="--target rules"):
        mine_log(SEQUENCES, min_count=2, target="closed").predict([["p"]])


def test_evaluate_match_and_predict_against_brute_force():
    prediction_count = 0
    for seed in range(25):
        generator = random.Random(seed)
        training, other = generate_small_sequences(generator), generate_small_sequences(generator)
        limits, log = choose_time_limits(generator), to_event_log(other)
        options = {**LOG_COLUMNS, "chunk_rows": 5}
        counts = oracle.count_patterns(other, **limits)
        patterns = mine_log(training, min_count=2, max_length=4, **limits)
        recounted = patterns.evaluate(log, working_memory=20_000, **options)
        assert list(to_counts(recounted).items()) == [(p, counts[p]) for p in to_counts(patterns)]

        rules = patterns.rules(min_confidence=0.3)
        assert to_counts(rules.evaluate(log, **options)) == {
            p: (counts[p], counts[p[:-1]], counts[p[-1:]]) for p in to_counts(rules)
        }

        pattern = generator.choice(sorted(counts))
        keys = [
            key
            for key, each in enumerate(other)
            if oracle.count_patterns([each], **limits)[pattern]
        ]
        matches = patterns.find_sequences(pattern, log, **options).to_arrow()
        assert matches.to_pydict() == {"id": keys, "row": keys}

        rule_counts = to_counts(rules)
        for row in rules.predict(log, n=2, **options).to_arrow().to_pylist():
            expected = oracle.predict_items(rule_counts, other[row["id"]], **limits)
            assert row["confidence"] == sorted(expected.values(), reverse=True)[:2]
            assert [expected[item] for item in dict.fromkeys(row["prediction"])] == row[
                "confidence"
            ]
            for item, rule in zip(row["prediction"], row["rule"], strict=True):
                assert item in list(rule_counts)[rule][-1]
            prediction_count += len(row["prediction"])
    assert prediction_count > 100


def test_rule_without_matches_has_no_confidence():
    rules = freeride.run("prefixspan", [["p", "q"]], target="rules", min_count=1)
    with pytest.warns(DataWarning, match="none of the items"):
        [row] = rules.evaluate([["z"]]).to_arrow().to_pylist()
    assert row["count"] == row["support"] == 0
    assert math.isnan(row["confidence"])


def test_predict_matches_items_by_value():
    patterns = freeride.run("prefixspan", [[2, 10, 3], [2, 10]], min_count=1)
    with pytest.warns(DataWarning, match="'x'"):
        predictions = patterns.predict([["2"], ["2", "10", "x"], []])
    assert predictions.to_arrow()["prediction"].to_pylist() == [[10, 3], [3], []]


@pytest.mark.parametrize("pattern", ["", "p >  > q", "p|", [], [["p"], []]])
def test_invalid_pattern(pattern):
    with pytest.raises(UsageError, match="pattern"):
        freeride.run("prefixspan", [["p"]], min_count=1).find_sequences(pattern, [["p"]])


def test_flow_diagram_is_a_prefix_tree_with_escaped_labels(tmp_path):
    sequences = [["<b>", "q", "r"], ["<b>", "q", "r"], ["<b>", "q"], ["s", "q"]]
    result = freeride.run("prefixspan", sequences, target="closed", min_count=1)
    [trace] = result.report_contents().panels[0].figure["data"]
    labels, link = trace["node"]["label"], trace["link"]
    edges = zip(link["source"], link["target"], link["value"], strict=True)
    assert [(labels[source], labels[target], value) for source, target, value in edges] == [
        ("&lt;b&gt;", "q", 3),
        ("q", "r", 2),
        ("s", "q", 1),
    ]
    assert labels.count("q") == 2
    result.filter(include="absent").report(tmp_path / "empty.html")


def test_commands(cli, tmp_path):
    (tmp_path / "log.csv").write_text("id,time,item\nA,10,q\nB,2,p\nA,9,p\nB,11,q\n")
    (tmp_path / "new.csv").write_text("id,time,item\nC,1,p\nD,1,p\nD,5,q\n")
    columns = ["--sequence", "id", "--time", "time", "--item", "item"]
    options = ["--min-count", 2, "--max-gap", 9, "-o", "p.parquet", "--report", "p.html"]
    cli("run", "prefixspan", "log.csv", *columns, *options)
    assert "sankey" in (tmp_path / "p.html").read_text()
    output = cli("evaluate", "p.parquet", "new.csv", *columns).stdout
    assert output == "sequence,count,support\np,2,1.0\np > q,1,0.5\nq,1,0.5\n"
    output = cli("evaluate", "p.parquet", "new.csv", *columns, "--pattern", "p > q").stdout
    assert output == "id,row\nD,1\n"
    output = cli("predict", "p.parquet", "new.csv", *columns).stdout
    assert output == "id,prediction,confidence,lift,rule\nC,q,1.0,1.0,0\nD,,,,\n"
