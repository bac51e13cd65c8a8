"""Files that release 0.1.0 wrote open with the same content and give the same predictions."""

import json
import shutil
from pathlib import Path

import pytest

import freeride

RELEASE_DIRECTORY = Path(__file__).with_name("stored_formats") / "0.1.0"
EXPECTED = json.loads((RELEASE_DIRECTORY / "expected.json").read_text())
ITEM_COLUMNS = "items", "antecedent", "consequent"


@pytest.fixture(autouse=True)
def _enter_release_directory(monkeypatch):
    monkeypatch.chdir(RELEASE_DIRECTORY)


def sort_items(columns):
    """Sort the items within each itemset, since 0.1.0 stored them in no defined order."""
    return {
        name: [sorted(items) for items in values] if name in ITEM_COLUMNS else values
        for name, values in columns.items()
    }


def assert_contains(actual, expected):
    """Compare JSON values. An object in `actual` may have keys that a later version added."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_value, value in zip(actual, expected, strict=True):
            assert_contains(actual_value, value)
    else:
        assert actual == expected


def assert_same_content(result, expected):
    if hasattr(result, "to_dict"):
        assert_contains(
            result.to_dict(), {key: expected[key] for key in expected.keys() - {"version"}}
        )
    else:
        assert sort_items(result.to_arrow().to_pydict()) == sort_items(expected)


@pytest.mark.parametrize("name", EXPECTED["results"])
def test_result_content(name):
    assert_same_content(freeride.load(name), EXPECTED["results"][name]["content"])


@pytest.mark.parametrize(
    "name", [name for name, expected in EXPECTED["results"].items() if "predictions" in expected]
)
def test_predictions(name):
    expected, model = EXPECTED["results"][name], freeride.load(name)
    source = expected["source"]
    if hasattr(model, "recommend"):
        layout = {"layout": "table"} if source == "table.csv" else {}
        predictions = model.predict(source, n=2, **layout).to_arrow().to_pydict()
        assert sort_items(predictions) == sort_items(expected["predictions"])
    else:
        assert model.predict(source).tolist() == expected["predictions"]
    if "probabilities" in expected:
        assert model.predict_proba(source).tolist() == expected["probabilities"]


@pytest.mark.parametrize("is_interrupted", [False, True])
@pytest.mark.parametrize("name", EXPECTED["checkpoints"])
def test_checkpoint_resumes(tmp_path, name, is_interrupted):
    expected = EXPECTED["checkpoints"][name]
    checkpoint = shutil.copytree(Path("checkpoints", name), tmp_path / "checkpoint")
    if is_interrupted:
        journal = checkpoint / "0001-0.journal"
        lines = journal.read_text().splitlines(keepends=True)
        journal.write_text("".join(lines[: max(len(lines) // 2, 1)]))
    result = freeride.run(
        expected["plugin"], expected["source"], checkpoint=checkpoint, **expected["options"]
    )
    assert_same_content(result, expected["content"])
    assert result.stats.passes_resumed >= 1
    if name == "user-plugin":
        assert result.stats.passes_resumed == (1 if is_interrupted else expected["pass_count"])
