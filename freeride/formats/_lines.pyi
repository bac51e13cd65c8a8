import numpy as np

class EscapedStrings:
    def __init__(
        self,
        offsets: np.ndarray,
        source: np.ndarray,
        escapes: np.ndarray,
        quote: bytes,
        reserved: bytes,
    ) -> None: ...

class ColumnFormatter:
    def __init__(
        self,
        values: np.ndarray,
        strings: EscapedStrings | None,
        list_offsets: np.ndarray | None,
        null_mask: np.ndarray | None,
        delimiters: tuple[bytes, ...],
        is_csv: bool,
        row_count: int,
        group_offsets: np.ndarray | None = None,
    ) -> None: ...

def join_lines(
    columns: list[ColumnFormatter], row_count: int, line_suffix: bytes
) -> np.ndarray: ...
