from typing import Any

import numpy as np

from freeride.data.kernels._vocabulary import Vocabulary

def convert_to_sequences(baskets: list[Any]) -> tuple[list[Any], int]: ...
def flatten_integers(
    baskets: list[Any], total: int, keeps_duplicates: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
def flatten_strings(
    baskets: list[Any], total: int, keeps_duplicates: bool
) -> tuple[np.ndarray, np.ndarray, Vocabulary] | None: ...
def flatten_labels(
    baskets: list[Any], total: int, keeps_duplicates: bool
) -> tuple[np.ndarray, np.ndarray, list[Any]]: ...
