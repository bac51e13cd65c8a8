import numpy as np

PATH_PADDING: int

def write_paths(
    offsets: np.ndarray, items: np.ndarray, code_of: np.ndarray, paths: np.ndarray, sort: bool
) -> int: ...
def count_entries(paths: np.ndarray, full_paths: bool, code_count: int) -> np.ndarray: ...
def index_paths(
    paths: np.ndarray, full_paths: bool, cursors: np.ndarray, entries: np.ndarray
) -> None: ...
def filter_paths(
    paths: np.ndarray, is_required: np.ndarray, required_count: int
) -> tuple[np.ndarray, np.ndarray]: ...
