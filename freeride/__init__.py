"""Exact data mining as generalized reductions. The names load on first use, for a quick start."""

from pathlib import Path

lazy from freeride.chunks import Baskets, Column, Matrix, Sequences, Sparse, Table
lazy from freeride.data.baskets.bins import recover_columns
lazy from freeride.data.schema import (
    CategoryMatcher,
    decode_column,
    decode_schema,
    encode_column,
    encode_schema,
    match_categories,
)
lazy from freeride.dataset import Data, local, plain_rows
lazy from freeride.driver.api import load, open_dataset, run
lazy from freeride.driver.datasets import Dataset
lazy from freeride.driver.session import Session
lazy from freeride.errors import (
    DataWarning,
    FreerideError,
    InputError,
    PluginError,
    ResourceError,
    UsageError,
)
lazy from freeride.execution.inline import InlineRun
lazy from freeride.hookspecs import Peers, hookimpl
lazy from freeride.model import Model
lazy from freeride.options import option
lazy from freeride.passes import (
    Collect,
    Group,
    Groups,
    Into,
    Joined,
    Keep,
    Kept,
    Max,
    Min,
    Pass,
    Records,
    Shared,
    Steps,
    Sum,
    SumByKey,
    Task,
    Tasks,
    Totals,
    Work,
    Zip,
)
lazy from freeride.resources import Resources
lazy from freeride.results import Result, TableResult
lazy from freeride.simd import use_vector_kernels, vector_level

__version__ = "0.2.0"

__all__ = [
    "Baskets",
    "CategoryMatcher",
    "Collect",
    "Column",
    "Data",
    "DataWarning",
    "Dataset",
    "FreerideError",
    "Group",
    "Groups",
    "InlineRun",
    "InputError",
    "Into",
    "Joined",
    "Keep",
    "Kept",
    "Matrix",
    "Max",
    "Min",
    "Model",
    "Pass",
    "Peers",
    "PluginError",
    "Records",
    "ResourceError",
    "Resources",
    "Result",
    "Sequences",
    "Session",
    "Shared",
    "Sparse",
    "Steps",
    "Sum",
    "SumByKey",
    "Table",
    "TableResult",
    "Task",
    "Tasks",
    "Totals",
    "UsageError",
    "Work",
    "Zip",
    "decode_column",
    "decode_schema",
    "encode_column",
    "encode_schema",
    "get_include",
    "hookimpl",
    "load",
    "local",
    "match_categories",
    "open_dataset",
    "option",
    "plain_rows",
    "recover_columns",
    "run",
    "use_vector_kernels",
    "vector_level",
]


def get_include() -> str:
    """Return the directory to add to Cython's and the C compiler's include paths."""
    return str(Path(__file__).parent.parent)
