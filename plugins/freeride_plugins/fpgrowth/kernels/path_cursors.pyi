from collections.abc import Sequence

class PathCursors:
    def __init__(self, blocks: Sequence[object]) -> None: ...
