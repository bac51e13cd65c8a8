# freeride: vectorized
"""FP-growth: for each item, its conditional pattern base, its conditional FP-tree, and recursion.

The recursion ends at an empty tree, at a single path, or at a few items (table_search.pxd).
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from freeride_plugins.fpgrowth.kernels.arena cimport ArenaPosition, allocate_bytes
from freeride_plugins.fpgrowth.kernels.fp_tree cimport ROOT, Node, Tree
from freeride_plugins.fpgrowth.kernels.matrix cimport Candidate
from freeride_plugins.fpgrowth.kernels.path_counting cimport CodeTables, allocate_code_tables
from freeride_plugins.fpgrowth.kernels.state cimport (
    CLOSED,
    FREQUENT,
    MAXIMAL,
    SearchState,
    StackSizes,
    is_last_level,
    push_item,
    report_extensions,
    report_prefix,
    should_stop,
    sort_candidates,
    visit_prefix,
)
from freeride_plugins.fpgrowth.kernels.table_search cimport mine_as_table
from freeride_plugins.fpgrowth.kernels.tree_projection cimport (
    MASK_CODES,
    CodeScratch,
    TreeBase,
    build_by_insertion,
    build_by_sorting,
    find_candidates,
    gather_base,
)


cdef enum:
    MAX_TABLE_ITEMS = 12
    # A table is faster than a tree up to this many entries for each node of the base.
    TABLE_ENTRIES_PER_NODE = 32


cpdef bint should_sort_tail(Py_ssize_t tail_size, Py_ssize_t candidate_count) noexcept nogil:
    """Return whether a conditional tree orders its items by their counts in its own base.

    It determines the order of the results, and holds for no base that a table may replace.
    """
    return tail_size > MAX_TABLE_ITEMS and candidate_count <= MASK_CODES


@cython.final
cdef class TreeSearch:
    """One thread's scratch arrays for mining FP-trees."""

    cdef SearchState state
    cdef CodeScratch scratch

    def __init__(self, SearchState state):
        cdef CodeTables tables
        cdef Py_ssize_t nbytes = (state.code_count + 1) * sizeof(int32_t)
        allocate_code_tables(state.arena, &tables, state.code_count)
        self.state = state
        self.scratch.counters, self.scratch.new_codes = tables.counters + 1, tables.new_codes + 1
        self.scratch.latest_nodes = <int32_t*>allocate_bytes(state.arena, nbytes) + 1
        self.scratch.path = <int32_t*>allocate_bytes(state.arena, nbytes)

    def mine_tree(
        self,
        fp_tree,
        const int64_t[::1] counts,
        const int32_t[::1] items,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Report the itemsets whose highest code is in `range(start, stop)`."""
        cdef ArenaPosition position = self.state.arena.position
        cdef Tree tree = create_tree_view(fp_tree)
        cdef TreeBase base
        cdef Py_ssize_t code
        with nogil:
            allocate_base(self.state, &base, &tree)
            for code in range(start, stop):
                if should_stop(self.state):
                    break
                if counts[code] >= self.state.min_count:
                    extend_prefix(self, &tree, &base, &items[0], items.shape[0], code, counts[code])
        self.state.arena.position = position

    def list_conditional_tree(self, fp_tree, Py_ssize_t code):
        """Return the code, parent and count of each node below the root of the tree of `code`.

        This is for inspection. Unlike the search, it keeps the perfect extensions in the tree.
        """
        cdef ArenaPosition position = self.state.arena.position
        cdef Tree tree = create_tree_view(fp_tree)
        cdef TreeBase base
        allocate_base(self.state, &base, &tree)
        gather_base(&base, &tree, code, False, &self.scratch)
        find_candidates(self.state.arena, &base, code, self.state.min_count, &self.scratch)
        base.tail_size = base.candidate_count
        build_conditional_tree(self, &tree, &base)
        nodes = [
            (base.candidates[node.code].row, node.parent, node.count)
            for node in tree.nodes[1:tree.size]
        ]
        self.state.arena.position = position
        return nodes


cdef Tree create_tree_view(fp_tree) except *:
    cdef const Node[::1] nodes = fp_tree.nodes
    cdef const int32_t[::1] heads = fp_tree.heads, links = fp_tree.links
    return Tree(<Node*>&nodes[0], <int32_t*>&heads[0], <int32_t*>&links[0], nodes.shape[0])


cdef inline int allocate_base(SearchState state, TreeBase* base, const Tree* tree) except -1 nogil:
    base.nodes = <Node*>allocate_bytes(state.arena, tree.size * (sizeof(Node) + sizeof(uint64_t)))
    base.values = <uint64_t*>(base.nodes + tree.size)
    return 0


cdef int extend_prefix(
    TreeSearch search,
    const Tree* tree,
    TreeBase* base,
    const int32_t* items,
    Py_ssize_t code_count,
    Py_ssize_t code,
    int64_t count,
) except -1 nogil:
    """Add the item of `code` to the prefix, and mine its conditional pattern base in `base`."""
    cdef ArenaPosition position = search.state.arena.position
    cdef StackSizes sizes = search.state.sizes
    cdef bint full_paths = search.state.target != FREQUENT
    cdef Tree child
    gather_base(base, tree, code, full_paths, &search.scratch)
    code_count = code_count if full_paths else code
    find_candidates(search.state.arena, base, code_count, search.state.min_count, &search.scratch)
    push_item(search.state, items[code])
    if not remove_perfect_extensions(search.state, base, items, code, count):
        pass
    elif not visit_prefix(search.state, count, base.tail_size):
        if search.state.target == MAXIMAL and base.candidate_count == 0:
            report_prefix(search.state, count)
    elif is_last_level(search.state, base.tail_size):
        report_extensions(search.state, base.candidates, base.tail_size)
    elif is_table_faster(base):
        mine_as_table(search.state, base, &search.scratch)
    else:
        if should_sort_tail(base.tail_size, base.candidate_count):
            sort_candidates(search.state.arena, base.candidates, base.tail_size)
        build_conditional_tree(search, &child, base)
        if is_single_path(&child):
            mine_single_path(search.state, &child, base.candidates, base.tail_size)
        else:
            mine_conditional_tree(search, &child, base)
    search.state.sizes = sizes
    search.state.arena.position = position
    return 0


cdef inline bint remove_perfect_extensions(
    SearchState state, TreeBase* base, const int32_t* items, Py_ssize_t code, int64_t count
) noexcept nogil:
    """Move them to `state`, and find the tail. Return False if one has a code above `code`."""
    cdef Py_ssize_t size = 0, i
    cdef Candidate candidate
    base.tail_size = 0
    for i in range(base.candidate_count):
        candidate = base.candidates[i]
        candidate.item = state.perfect[state.sizes.perfect] = items[candidate.row]
        if candidate.row > code and candidate.count == count:
            return False
        base.candidates[size] = candidate
        size += candidate.count != count
        state.sizes.perfect += candidate.count == count
        base.tail_size = size if candidate.row < code else base.tail_size
    base.candidate_count = size
    return True


cdef inline bint is_table_faster(const TreeBase* base) noexcept nogil:
    return base.candidate_count <= MAX_TABLE_ITEMS and (
        1 << base.candidate_count <= TABLE_ENTRIES_PER_NODE * base.size
    )


cdef int build_conditional_tree(TreeSearch search, Tree* tree, TreeBase* base) except -1 nogil:
    if not 0 < base.candidate_count <= MASK_CODES:
        return build_by_insertion(search.state.arena, tree, base, &search.scratch)
    # An item outside the tail prevents a closed itemset only if it is in all of its paths.
    cdef Py_ssize_t key_size = (
        base.tail_size if search.state.target == CLOSED else base.candidate_count
    )
    return build_by_sorting(search.state.arena, tree, base, key_size, &search.scratch)


cdef int mine_conditional_tree(
    TreeSearch search, const Tree* tree, const TreeBase* source
) except -1 nogil:
    """Extend the prefix by each item of the tail of `source`, the base of `tree`."""
    cdef Py_ssize_t code_count = source.candidate_count, start = 0, code
    cdef int32_t* items = <int32_t*>allocate_bytes(search.state.arena, code_count * sizeof(int32_t))
    cdef TreeBase base
    allocate_base(search.state, &base, tree)
    for code in range(code_count):
        items[code] = source.candidates[code].item
    if search.state.target == MAXIMAL:
        start = prune_by_lookahead(tree, source.tail_size, search.state.min_count)
    for code in range(start, source.tail_size):
        if should_stop(search.state):
            break
        extend_prefix(search, tree, &base, items, code_count, code, source.candidates[code].count)
    return 0


cdef inline Py_ssize_t prune_by_lookahead(
    const Tree* tree, Py_ssize_t tail_size, int64_t min_count
) noexcept nogil:
    """Return the last code of the longest frequent path 0, 1, 2, ...

    It extends every itemset of the codes before it, so those have no maximal itemset.
    """
    cdef int32_t parent = tree.heads[0], node
    cdef Py_ssize_t code
    for code in range(1, tail_size):
        node = tree.heads[code]
        while node != ROOT and tree.nodes[node].parent != parent:
            node = tree.links[node]
        if node == ROOT or tree.nodes[node].count < min_count:
            return code - 1
        parent = node
    return tail_size - 1


cdef inline bint is_single_path(const Tree* tree) noexcept nogil:
    cdef Py_ssize_t node
    for node in range(tree.size - 1, 1, -1):
        if tree.nodes[node].parent != node - 1:
            return False
    return True


cdef int mine_single_path(
    SearchState state, const Tree* tree, const Candidate* tail, Py_ssize_t tail_size
) except -1 nogil:
    """Report the combinations of the path. Each has the count of its deepest node."""
    cdef Py_ssize_t code
    cdef int64_t child_count
    for code in range(tail_size):
        if should_stop(state):
            break
        # The node of `code` has the index `code + 1`.
        child_count = tree.nodes[code + 2].count if code + 2 < tree.size else 0
        push_item(state, tail[code].item)
        if state.target == FREQUENT:
            report_prefix(state, tail[code].count)
            state.sizes.prefix -= 1
            state.perfect[state.sizes.perfect] = tail[code].item
            state.sizes.perfect += 1
        elif child_count < (tail[code].count if state.target == CLOSED else state.min_count):
            report_prefix(state, tail[code].count)
    return 0
