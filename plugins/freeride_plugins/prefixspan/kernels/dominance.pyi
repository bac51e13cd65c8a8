from freeride_plugins.prefixspan.kernels.projection import Projector

class DominanceTest:
    def __init__(self, projector: Projector, allows_higher_count: bool) -> None: ...
