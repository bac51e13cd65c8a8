"""Builds passes and plugins from plain functions."""

from dataclasses import dataclass

import numpy as np

import freeride
from freeride import Pass, hookimpl

ROWS = np.random.default_rng(0).normal(size=(1000, 3)) * [1, 1e8, 1e-8]


def create_pass(reduce_chunk, into, over=None, merge=None, global_reduce=None, **pass_options):
    """Return a pass with `reduce_chunk(chunk, into)` as its `local_reduce`."""
    methods = {"local_reduce": lambda self, chunk, into: reduce_chunk(chunk, into)}
    if merge:
        methods["merge"] = lambda self, left, right: merge(left, right)
    if global_reduce:
        methods["global_reduce"] = lambda self, local, peers: global_reduce(local, peers)
    for name, method in methods.items():
        method.__name__, method.__qualname__ = name, f"Reducer.{name}"
        hookimpl(method)
    return Pass(type("Reducer", (), methods)(), into, over, **pass_options)


def run_steps(generate_steps, data=ROWS, **options):
    """Run a plugin whose `iterate` is `generate_steps(data)`. `ROWS` make 28 chunks."""

    @dataclass
    class Script:
        @hookimpl
        def iterate(self, data):
            return generate_steps(data)

    return freeride.run(Script, data, **{"chunk_rows": 37, "threads": 3} | options)
