import numpy as np

from freeride_plugins.fpgrowth.search.tree import TreeBuilder

NODE: np.dtype

def insert_baskets(
    tree_builder: TreeBuilder,
    offsets: np.ndarray,
    items: np.ndarray,
    code_of: np.ndarray,
    code_count: int,
    max_size: int,
) -> int: ...
def insert_tree(tree_builder: TreeBuilder, nodes: np.ndarray) -> int: ...
def fill_slots(tree_builder: TreeBuilder) -> None: ...
def select_bases(nodes: np.ndarray, is_selected: np.ndarray, full_paths: bool) -> np.ndarray: ...
def link_tree(nodes: np.ndarray, code_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
