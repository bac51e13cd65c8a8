from freeride_plugins.prefixspan.kernels.projection import Projector

class SuccessorTable:
    def __init__(self, projector: Projector) -> None: ...
