from typing import Any

import numpy as np

def count_items(
    item_offsets: np.ndarray, items: np.ndarray, stamps: np.ndarray, start: int, cells: Any
) -> None: ...
def encode_events(
    offsets: np.ndarray,
    event_offsets: np.ndarray,
    items: np.ndarray,
    codes: np.ndarray,
    event_times: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def decode_events(offsets: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def hash_sequences(offsets: np.ndarray, tokens: np.ndarray) -> np.ndarray: ...
