"""From an FP-tree to an item's conditional pattern base, and from that to its conditional tree."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from freeride_plugins._utils.bitmaps.kernels.lanes cimport count_trailing_zeros, popcount, prefetch
from freeride_plugins.fpgrowth.kernels.arena cimport Arena, ArenaPosition, allocate_bytes
from freeride_plugins.fpgrowth.kernels.fp_tree cimport (
    ROOT,
    ROOT_CODE,
    Builder,
    Node,
    Tree,
    insert_nodes,
    link_nodes,
    sort_preorder,
)
from freeride_plugins.fpgrowth.kernels.matrix cimport Candidate
from freeride_plugins.fpgrowth.kernels.path_counting cimport compare_rows, scan_counters


cdef extern from * nogil:
    int count_leading_zeros "__builtin_clzll"(uint64_t word)


cdef enum:
    MASK_CODES = 64
    MAX_INSERTION_SORT_PATHS = 32
    # The cost of looking up the code of one node, in counters scanned sequentially.
    NODE_LOOKUP_COST = 12


# A conditional pattern base. Its paths are unlinked nodes, so that they still share prefixes.
cdef struct TreeBase:
    Node* nodes
    uint64_t* values  # scratch for each node
    Py_ssize_t size
    Py_ssize_t path_count
    # The frequent items, as in a `PatternBase`. A candidate's `row` is its code in `nodes`.
    Candidate* candidates
    Py_ssize_t tail_size
    Py_ssize_t candidate_count


# Scratch arrays with an element for each code. All but `path` also have one for ROOT_CODE.
cdef struct CodeScratch:
    uint64_t* counters  # all zero between uses
    uint32_t* new_codes  # all zero between uses
    int32_t* latest_nodes
    int32_t* path


cdef struct MaskedPath:
    uint64_t mask
    int64_t count


cdef inline void gather_base(
    TreeBase* base, const Tree* tree, Py_ssize_t code, bint full_paths, CodeScratch* scratch
) noexcept nogil:
    """Follow the node links of `code`, and copy the prefix path of each node with its count.

    `full_paths` adds each node's subtree: the items that decide if an itemset is closed or maximal.
    """
    cdef const Node* nodes = tree.nodes
    cdef Node* output = base.nodes
    cdef int32_t* latest_nodes = scratch.latest_nodes
    cdef int32_t* path = scratch.path
    cdef int32_t node = tree.heads[code], previous = ROOT, ancestor, parent, descendant
    cdef Py_ssize_t size = 1, length
    output[ROOT], latest_nodes[<int>ROOT_CODE] = Node(ROOT_CODE, ROOT, 0), ROOT
    while node != ROOT:
        prefetch(nodes + tree.links[node], 0, 3)
        # In preorder, the ancestors up to `previous` are those that it shares, and are copied.
        ancestor, length = nodes[node].parent, 0
        while ancestor > previous:
            path[length] = nodes[ancestor].code
            ancestor = nodes[ancestor].parent
            length += 1
        parent = latest_nodes[nodes[ancestor].code]
        while length:
            length -= 1
            output[size] = Node(path[length], parent, 0)
            parent = latest_nodes[path[length]] = size
            size += 1
        output[parent].count += nodes[node].count
        descendant = node + 1
        while full_paths and descendant < tree.size and nodes[descendant].parent >= node:
            ancestor = nodes[descendant].parent
            ancestor = parent if ancestor == node else size - (descendant - ancestor)
            output[size] = Node(nodes[descendant].code, ancestor, nodes[descendant].count)
            output[ancestor].count -= nodes[descendant].count
            descendant += 1
            size += 1
        previous, node = node, tree.links[node]
    base.size = size


cdef inline int find_candidates(
    Arena arena, TreeBase* base, Py_ssize_t code_count, int64_t min_count, CodeScratch* scratch
) except -1 nogil:
    """Give `base` a candidate, without its `item`, for each frequent code in ascending order."""
    cdef const Node* nodes = base.nodes
    cdef uint64_t* counters = scratch.counters
    cdef uint64_t* totals = <uint64_t*>memset(base.values, 0, base.size * sizeof(uint64_t))
    cdef Py_ssize_t capacity = min(code_count, base.size) + 1, path_count = 0, i
    cdef Candidate* output = <Candidate*>allocate_bytes(arena, capacity * sizeof(Candidate))
    cdef uint64_t total
    for i in range(base.size - 1, 0, -1):
        total = totals[i] + nodes[i].count
        totals[nodes[i].parent] += total
        counters[nodes[i].code] += total
        path_count += nodes[i].count != 0
    base.candidates, base.path_count = output, path_count
    if code_count <= NODE_LOOKUP_COST * base.size:
        output = scan_counters(output, counters, code_count, min_count, False)
    else:
        for i in range(1, base.size):
            output.count, output.row = counters[nodes[i].code], nodes[i].code
            counters[nodes[i].code] = 0
            output += output.count >= min_count
        qsort(base.candidates, output - base.candidates, sizeof(Candidate), compare_rows)
    base.candidate_count = output - base.candidates
    return 0


cdef inline int allocate_tree(
    Arena arena, Tree* tree, Py_ssize_t size, Py_ssize_t code_count
) except -1 nogil:
    cdef Py_ssize_t nbytes = size * sizeof(Node) + (size + code_count) * sizeof(int32_t)
    tree.nodes, tree.size = <Node*>allocate_bytes(arena, nbytes), size
    tree.links = <int32_t*>(tree.nodes + size)
    tree.heads = tree.links + size
    return 0


cdef inline int build_by_insertion(
    Arena arena, Tree* tree, TreeBase* base, CodeScratch* scratch
) except -1 nogil:
    """Build the tree of the candidates of `base`, which must be in ascending order of `row`."""
    allocate_tree(arena, tree, base.size, base.candidate_count)
    cdef ArenaPosition position = arena.position
    cdef Py_ssize_t slot_count = <Py_ssize_t>2 << (64 - count_leading_zeros(base.path_count | 1)), i
    cdef Builder builder
    builder.nodes = <Node*>allocate_bytes(arena, base.size * sizeof(Node))
    builder.slots = <int32_t*>allocate_bytes(arena, (slot_count + base.size) * sizeof(int32_t))
    builder.first_children = builder.slots + slot_count
    builder.slot_mask, builder.size = slot_count - 1, 1
    builder.nodes[ROOT] = base.nodes[ROOT]
    memset(builder.slots, 0, (slot_count + 1) * sizeof(int32_t))  # With the root's first child.
    for i in range(base.candidate_count):
        scratch.new_codes[base.candidates[i].row] = i + 1
    insert_nodes(&builder, base.nodes, base.size, scratch.new_codes, <int32_t*>base.values)
    for i in range(base.candidate_count):
        scratch.new_codes[base.candidates[i].row] = 0
    tree.size = builder.size
    sort_preorder(tree, builder.nodes, <int32_t*>base.values)
    link_nodes(tree, base.candidate_count)
    arena.position = position
    return 0


cdef inline void compute_masks(TreeBase* base, bint is_reversed, uint64_t* bits) noexcept nogil:
    """Set each of `base.values` to a mask of the candidates on the path to its node.

    Candidate i has bit i, or bit 63 - i if `is_reversed`. `bits` is zero before and after.
    """
    cdef const Node* nodes = base.nodes
    cdef uint64_t* masks = base.values
    cdef Py_ssize_t i
    for i in range(base.candidate_count):
        bits[base.candidates[i].row] = <uint64_t>1 << (63 - i if is_reversed else i)
    masks[ROOT] = 0
    for i in range(1, base.size):
        masks[i] = masks[nodes[i].parent] | bits[nodes[i].code]
    for i in range(base.candidate_count):
        bits[base.candidates[i].row] = 0


cdef inline MaskedPath* sort_paths(
    MaskedPath* paths, MaskedPath* buffer, Py_ssize_t size, Py_ssize_t bit_count
) noexcept nogil:
    """Sort by at least the `bit_count` highest bits. Return the result: `paths` or `buffer`."""
    cdef uint32_t[257] cursors
    cdef MaskedPath inserted
    cdef Py_ssize_t i, index, shift = (64 - bit_count) & ~7
    if size <= MAX_INSERTION_SORT_PATHS:
        for i in range(1, size):
            inserted, index = paths[i], i
            while index and inserted.mask < paths[index - 1].mask:
                paths[index] = paths[index - 1]
                index -= 1
            paths[index] = inserted
        return paths
    while shift < 64:
        memset(cursors, 0, sizeof(cursors))
        for i in range(size):
            cursors[(paths[i].mask >> shift & 255) + 1] += 1
        for i in range(255):
            cursors[i + 1] += cursors[i]
        for i in range(size):
            index = paths[i].mask >> shift & 255
            buffer[cursors[index]] = paths[i]
            cursors[index] += 1
        paths, buffer = buffer, paths
        shift += 8
    return paths


cdef inline uint64_t remove_shared_prefix(uint64_t mask, uint64_t previous) noexcept nogil:
    """Clear the leading bits in which `mask` equals `previous`. They must differ."""
    return mask & ~<uint64_t>0 >> count_leading_zeros(mask ^ previous)


cdef inline int build_by_sorting(
    Arena arena, Tree* tree, TreeBase* base, Py_ssize_t key_size, CodeScratch* scratch
) except -1 nogil:
    """Build the tree of at most MASK_CODES candidates in any order, from a sorted mask per path.

    Paths that agree in the first `key_size` candidates are merged into their intersection.
    """
    cdef MaskedPath* paths = <MaskedPath*>allocate_bytes(
        arena, 2 * (base.path_count + 1) * sizeof(MaskedPath)
    )
    cdef Py_ssize_t path_count = 0, distinct_count = 0, size = 1, i
    cdef uint64_t mask, shared, previous = 0
    cdef int32_t code, parent
    compute_masks(base, True, scratch.counters)
    for i in range(1, base.size):
        paths[path_count] = MaskedPath(base.values[i], base.nodes[i].count)
        path_count += (base.nodes[i].count != 0) & (base.values[i] >> (64 - base.tail_size) != 0)
    paths = sort_paths(paths, paths + path_count, path_count, key_size)
    for i in range(path_count):
        if i and (paths[i].mask ^ paths[distinct_count - 1].mask) >> (64 - key_size) == 0:
            paths[distinct_count - 1].mask &= paths[i].mask
            paths[distinct_count - 1].count += paths[i].count
        else:
            paths[distinct_count] = paths[i]
            distinct_count += 1
    for i in range(distinct_count):
        size += popcount(remove_shared_prefix(paths[i].mask, previous))
        previous = paths[i].mask

    allocate_tree(arena, tree, size, base.candidate_count)
    tree.nodes[ROOT], size, previous = Node(ROOT_CODE, ROOT, 0), 1, 0
    for i in range(distinct_count):
        mask = remove_shared_prefix(paths[i].mask, previous)
        shared, previous = paths[i].mask ^ mask, paths[i].mask
        parent = scratch.latest_nodes[63 - count_trailing_zeros(shared)] if shared else ROOT
        while mask:
            code = count_leading_zeros(mask)
            mask ^= <uint64_t>1 << (63 - code)
            tree.nodes[size] = Node(code, parent, 0)
            parent = scratch.latest_nodes[code] = size
            size += 1
        tree.nodes[parent].count += paths[i].count
    link_nodes(tree, base.candidate_count)
    return 0
