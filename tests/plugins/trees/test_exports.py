import shutil
import subprocess
from xml.etree import ElementTree

import pyarrow as pa
import pytest

import freeride
from freeride_plugins.trees.io.report import build_report

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_graphviz_renders_labels_verbatim():
    classes = ['say "hi"', "<b>&amp;", "back\\", "\\N", "two\nlines", "crème 茶", "{a|b}"]
    tree = freeride.run("spies", pa.table({'"]; \\G': range(len(classes))}), label=classes)
    completed = subprocess.run(["dot", "-Tsvg"], input=tree.to_dot().encode(), capture_output=True)
    assert completed.returncode == 0, completed.stderr
    texts = {"node": [], "edge": [], "graph": []}
    for group in ElementTree.fromstring(completed.stdout).iter(f"{SVG}g"):
        texts[group.get("class")].append([line.text for line in group.findall(f"{SVG}text")])
    assert len(texts["node"]) == len(texts["edge"]) + 1 == len(tree)
    leaves = [name for name, counts in texts["node"] if counts == "1 of 1"]
    assert sorted(leaves) == sorted(name.replace("\n", "\\n") for name in classes)
    assert ['"]; \\G <= 0.5'] in texts["edge"]


def test_commands_write_the_same_text_as_python(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("x,kind\n1,a\n2,a\n3,b\n")
    tree = freeride.run("spies", tmp_path / "rows.csv", label="kind")
    cli("run", "spies", "rows.csv", "--label", "kind", "-o", "tree.sql")
    assert (tmp_path / "tree.sql").read_text() == tree.to_sql()
    tree.save(tmp_path / "tree.json")
    for name, text in ("tree.dot", tree.to_dot()), ("tree.pmml", tree.to_pmml()):
        cli("export", "tree.json", "-o", name)
        assert (tmp_path / name).read_text() == text


def test_diagram_of_a_large_tree_is_truncated(deep_tree):
    diagram = build_report(deep_tree, max_node_count=5).panels[0]
    assert [node.cut for node in diagram.nodes] == [False, False, False, False, True]
    assert diagram.note.endswith(f"The top 5 of {len(deep_tree):,} nodes.")


def test_diagram_shows_where_missing_categories_go():
    tree = freeride.run("spies", {"city": ["a", "b", None]}, label=[0, 1, 1])
    conditions = [node.condition for node in build_report(tree).panels[0].nodes]
    assert conditions[1:] == ["city in {a}", "city not in {a} or missing"]
