import numpy as np

type _Ragged = tuple[np.ndarray, np.ndarray]

def pack_runs(
    positions: np.ndarray, keys: _Ragged, items: _Ragged, targets: np.ndarray, count: int
) -> list[np.ndarray]: ...
def unpack_runs(packed: np.ndarray) -> tuple[np.ndarray, _Ragged, _Ragged]: ...
