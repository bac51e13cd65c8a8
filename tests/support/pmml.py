"""Evaluates PMML with JPMML, in a Java process of its own."""

import shutil
from contextlib import contextmanager

import pytest
lazy from jpmml_evaluator import make_evaluator
lazy from jpmml_evaluator.py4j import Py4JBackend


@contextmanager
def open_jpmml():
    """Yield a function from PMML text to a verified evaluator. Skip the test without Java."""
    if shutil.which("java") is None:
        pytest.skip("Java is not installed")
    backend = Py4JBackend()
    try:
        yield lambda text: make_evaluator(text.encode(), backend).verify()
    finally:
        Py4JBackend.destroyGateway()
