"""spies against other tree learners, and its prediction against scikit-learn's.

A filter picks workloads by name, such as `F7-depth12`. One like `@oneDAL` picks the peers.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import freeride
from benchmarks.harness import (
    MarkdownTable,
    Ratio,
    compare_implementations,
    get_cached_input,
    is_selected,
    measure,
    measure_avx2_speedup,
)
from benchmarks.measurement import Trial
from benchmarks.tree_inputs import MILLION, WORKLOADS, as_input
from benchmarks.tree_peers import APPROXIMATE, EXACT, TWO_CLASSES_ONLY, StopRule, get_trial_factory
from freeride.data.agrawal import Agrawal


def create_spies_trial(name: str) -> Trial:
    workload = WORKLOADS[name]
    values, labels = workload.load()
    data = as_input(workload, values)
    freeride.run("spies", data[:100], label=labels[:100])  # Imports, which the peers have done too.
    return Trial(partial(freeride.run, "spies", data, label=labels, **workload.stop._asdict()), len)


def create_prediction_trial(name: str, use_freeride: bool) -> Trial:
    """Both predict with the same tree."""
    workload = WORKLOADS[name]
    values, labels = workload.load()
    tree = freeride.run("spies", values, label=labels, **workload.stop._asdict())
    model = tree if use_freeride else as_scikit_learn(tree, values)
    return Trial(partial(model.predict, values), lambda classes: hash(tuple(classes.tolist())))


def as_scikit_learn(tree: Any, values: np.ndarray) -> Any:
    """With nodes numbered depth first, as scikit-learn's own are."""
    from sklearn.tree import DecisionTreeClassifier
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes, order, pending = tree.nodes, [], [0]
    while pending:
        order.append(node := pending.pop())
        pending += [nodes.left[node] + 1, nodes.left[node]] if nodes.column[node] >= 0 else []
    numbers = np.append(np.argsort(order), -1)
    table = np.zeros(len(nodes), NODE_DTYPE)
    table["left_child"], table["right_child"] = numbers[nodes.left], numbers[nodes.right]
    table["feature"], table["threshold"] = nodes.column, nodes.threshold.astype(float)
    table["split_kind"] = np.where(nodes.column < 0, -1, 0)  # A leaf, or a numeric split.
    model = DecisionTreeClassifier().fit(values[: len(tree.classes)], tree.classes)
    state = {"max_depth": tree.depth, "node_count": len(nodes), "nodes": table[order]}
    model.tree_ = Tree(*model.tree_.__reduce__()[1])
    model.tree_.__setstate__(state | {"values": tree.node_probabilities[order, None].copy()})
    return model


def create_estimator_trial(name: str, use_frame: bool, method: str, use_freeride: bool) -> Trial:
    import pandas as pd
    from sklearn.tree import DecisionTreeClassifier

    from freeride_plugins.sklearn import SpiesClassifier

    values, labels = WORKLOADS[name].load()
    data = pd.DataFrame(values).add_prefix("x") if use_frame else values
    model = (SpiesClassifier if use_freeride else DecisionTreeClassifier)().fit(data, labels)
    return Trial(
        partial(model.fit, data, labels) if method == "fit" else partial(model.predict, data)
    )


def create_file_trial(path: Path, stop: StopRule, memory: int | None) -> Trial:
    run = partial(freeride.run, "spies", path, memory=memory, **stop._asdict())
    label = "class" if path.suffix == ".parquet" else "10"
    return Trial(partial(run, label=label), lambda tree: (len(tree), tree.stats.bytes_spilled))


def time_learning(names: Sequence[str], libraries: Sequence[str]) -> None:
    columns = "workload", "nodes", "spies s", *(f"{library} s" for library in libraries)
    report = MarkdownTable(
        "Learning", *columns, "vs exact", "vs LightGBM", "AVX2 vs exact", "spies MB", "exact MB"
    )
    for name in names:
        freeride_result = measure(partial(create_spies_trial, name))
        peer_result = {
            library: measure(
                get_trial_factory(library, WORKLOADS[name].get_path(), WORKLOADS[name].stop)
            )
            for library in libraries
            if WORKLOADS[name].class_count == 2 or library not in TWO_CLASSES_ONLY
            # With many leaves LightGBM is slower than the exact learners.
            if library in EXACT or "stop" in name
        }
        exact = [each for library, each in peer_result.items() if library in EXACT]
        best_peers = (
            min(exact, key=lambda each: each.seconds, default=None),
            peer_result.get("LightGBM"),
        )
        report.add_row(
            name,
            freeride_result.summary,
            freeride_result.seconds,
            *(
                peer_result[library].seconds if library in peer_result else ""
                for library in libraries
            ),
            *(
                Ratio(best_peer.seconds / freeride_result.seconds) if best_peer else ""
                for best_peer in best_peers
            ),
            measure_avx2_speedup(partial(create_spies_trial, name), best_peers[0].seconds)
            if best_peers[0]
            else "",
            freeride_result.megabytes,
            best_peers[0].megabytes if best_peers[0] else "",
        )
    report.close()


def time_prediction(names: Sequence[str]) -> None:
    report = MarkdownTable("Prediction", "workload", "spies s", "scikit-learn s", "ratio")
    for name in names:
        sides = {
            side: partial(create_prediction_trial, name, side == "spies")
            for side in ("spies", "sklearn")
        }
        freeride_result, peer_result = (
            each.seconds for each in compare_implementations(sides).values()
        )
        report.add_row(name, freeride_result, peer_result, Ratio(peer_result / freeride_result))
    report.close()


def time_estimator(names: Sequence[str]) -> None:
    report = MarkdownTable(
        "The scikit-learn layer", "workload", "call", "ours s", "theirs s", "ratio"
    )
    for name, method, use_frame in product(names, ("fit", "predict"), (False, True)):
        freeride_result, peer_result = (
            measure(partial(create_estimator_trial, name, use_frame, method, side))
            for side in (True, False)
        )
        call = f"{method}, {'frame' if use_frame else 'array'}"
        report.add_row(
            name,
            call,
            freeride_result.seconds,
            peer_result.seconds,
            Ratio(peer_result.seconds / freeride_result.seconds),
        )
    report.close()


def time_small_budgets(cases: Sequence[tuple[str, str]]) -> None:
    rows = 4 * MILLION
    columns = "workload", "format", "ample s", "a tenth s", "slowdown", "a tenth MB"
    report = MarkdownTable("A budget of a tenth of the input", *columns)
    for name, suffix in cases:
        path = get_cached_input(f"agrawal-7-{rows}{suffix}", partial(Agrawal(7).save, rows=rows))
        stop = StopRule(min_split=rows // 20) if name == "stop" else WORKLOADS[f"F7-{name}"].stop
        budgets = {"ample": None, "tenth": path.stat().st_size // 10}
        ample, tenth = compare_implementations(
            {k: partial(create_file_trial, path, stop, v) for k, v in budgets.items()}
        ).values()
        slowdown = Ratio(tenth.seconds / ample.seconds)
        report.add_row(name, suffix, ample.seconds, tenth.seconds, slowdown, tenth.megabytes)
    report.close()


def main(filters: Sequence[str]) -> None:
    libraries = [word[1:] for word in filters if word[0] == "@"] or [*EXACT, *APPROXIMATE]
    filters = [word for word in filters if word[0] != "@"]
    if names := [name for name in WORKLOADS if is_selected(f"learn-{name}", filters)]:
        time_learning(names, [library for library in libraries if library != "none"])
    predicted = "F7-stop2M", "F7-depth12", "F7-full", "small-2k", "small-50k", "wide"
    if names := [name for name in predicted if is_selected(f"predict-{name}", filters)]:
        time_prediction(names)
    if names := [
        name for name in ("small-2k", "small-50k") if is_selected(f"layer-{name}", filters)
    ]:
        time_estimator(names)
    cases = [(name, end) for name in ("stop", "depth12", "full") for end in (".parquet", ".npy")]
    if cases := [case for case in cases if is_selected(f"budget-{''.join(case)}", filters)]:
        time_small_budgets(cases)
