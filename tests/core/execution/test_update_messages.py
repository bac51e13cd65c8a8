"""The messages for common mistakes in `local_reduce`."""

import pytest
from support.passes import create_pass, run_steps

from freeride import Keep, PluginError, Records, Sum


def add_in_place(chunk, into):
    into.total += 1


def add_to_element(chunk, into):
    into.total[0] += 1


@pytest.mark.parametrize(
    ("spec", "reduce_chunk", "message"),
    [
        (Sum(), add_in_place, r"write `into.total.add\(\.\.\., x\)`"),
        (Sum(3), add_to_element, r"write `into.total.add\(i, x\)`"),
        (Keep(), add_in_place, "Call its `add` method"),
        (Sum(), lambda chunk, into: into.total.add(len(chunk)), "takes the index first"),
        (Sum(3, float), lambda chunk, into: into.total.add(chunk.values[0]), r"add\(\.\.\., x\)"),
        (
            Records(),
            lambda chunk, into: into.total.add({"point": chunk.values}),
            r"column 'point' of Records has the shape \(\d+, 3\)",
        ),
    ],
)
def test_the_message_names_the_mistake(spec, reduce_chunk, message):
    def generate_steps(data):
        yield create_pass(reduce_chunk, {"total": spec})

    with pytest.raises(PluginError, match=message):
        run_steps(generate_steps)
