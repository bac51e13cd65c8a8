# freeride: vectorized
"""A k-d tree, which is faster than a scan for few columns and many queries.

Rounding is monotonic, so the exact distance to the nearest point of a node's bounding box is a
true lower bound. Points are ordered by value and then by row index, so duplicates are split too.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from freeride.reduction.cancel cimport cancelled
from freeride_plugins._distances.kernels.exact cimport (
    BLOCK, DOUBLE_LANES, compute_block_distances, compute_squared_distance
)
from freeride_plugins._distances.kernels.simd cimport (
    find_lowest_bit, mask_less_equal, prefetch, vdouble
)
from freeride_plugins.knn.kernels.top_k cimport (
    Neighbour, TopKBuffer, get_capacity, is_within_bound, push, trim
)

import numpy as np


cdef enum:
    WIDTH_LIMIT = 15
    # A node splits at the median of this many points, so no leaf has fewer than half of them.
    SAMPLE_SIZE = 15

MAX_TREE_WIDTH = WIDTH_LIMIT

cdef struct Node:
    Py_ssize_t first  # its range of the points
    Py_ssize_t stop
    Py_ssize_t children  # the first of two adjacent nodes; 0 in a leaf
    int64_t min_row  # the lowest row index of its points

cdef struct TreeData:
    Py_ssize_t width
    double* points  # by column, each `stride` long
    Py_ssize_t stride
    int64_t* rows  # each point's row index
    Node* nodes
    Py_ssize_t node_count
    double* boxes  # by node: the minimum of each column, then the maximum
    int64_t start
    const int32_t* labels

cdef struct Query:
    const double* values
    TopKBuffer* buffer
    Py_ssize_t k


cdef class KdTree:
    """An index of the valid rows `values`, numbered from `start`. Searching is thread-safe."""

    cdef TreeData tree
    cdef tuple memory

    def __init__(self, values, start, const int32_t[::1] labels):
        count, width = values.shape
        if width > WIDTH_LIMIT:
            raise ValueError(f"values has {width} columns; the maximum is {WIDTH_LIMIT}.")
        # A leaf is read in whole blocks, which may extend past the last point.
        transposed = np.zeros((width, count + BLOCK))
        transposed[:, :count] = values.T
        max_nodes = 2 * count // (SAMPLE_SIZE // 2) + 1
        cdef double[:, ::1] points = transposed, boxes = np.empty((max_nodes, 2 * width))
        cdef int64_t[:, ::1] nodes = np.empty((max_nodes, sizeof(Node) // 8), np.int64)
        cdef int64_t[::1] rows = np.arange(count + 1)
        cdef int64_t[::1] misplaced = np.empty(count + 1, np.int64)
        self.memory = points, boxes, nodes, rows, labels
        self.tree = TreeData(
            width, &points[0, 0], count + BLOCK, &rows[0], <Node*>&nodes[0, 0], 1, &boxes[0, 0],
            start, NULL
        )
        if labels is not None:
            self.tree.labels = &labels[0]
        self.tree.nodes[0] = Node(0, count, 0, 0)
        with nogil:
            build_node(&self.tree, 0, &misplaced[0])

    def search(
        self,
        const double[:, ::1] queries,
        Neighbour[:, ::1] buffers,
        Py_ssize_t k,
        const int[::1] cancel,
    ):
        """Push every row that is within a query's bound into its buffer."""
        cdef Query query
        cdef Py_ssize_t i
        if queries.shape[1] != self.tree.width:
            raise ValueError(
                f"queries has {queries.shape[1]} columns, but the tree {self.tree.width}."
            )
        if buffers.shape[0] != queries.shape[0] or buffers.shape[1] != 1 + get_capacity(k):
            raise ValueError(f"buffers was not created for {queries.shape[0]} queries and k={k}.")
        with nogil:
            for i in range(queries.shape[0]):
                if cancelled(&cancel[0]):
                    break
                query = Query(&queries[i, 0], <TopKBuffer*>&buffers[i, 0], k)
                search_node(
                    &self.tree, &query, 0, compute_node_distance(&self.tree, query.values, 0)
                )


cdef void build_node(TreeData* tree, Py_ssize_t node_index, int64_t* misplaced) noexcept nogil:
    cdef Node* node = tree.nodes + node_index
    cdef Py_ssize_t i, column, middle, width = tree.width, left = tree.node_count
    cdef double* box = tree.boxes + 2 * width * node_index
    cdef const double* child_boxes = tree.boxes + 2 * width * left
    cdef const double* values
    cdef double low, high
    # Boxes prune less in higher dimensions, so the leaf size grows with the width.
    if node.stop - node.first <= max(8 * width * width, <int>BLOCK):
        node.min_row = tree.stride
        for i in range(node.first, node.stop):
            node.min_row = min(node.min_row, tree.rows[i])
        for column in range(width):
            values, low, high = tree.points + column * tree.stride, INFINITY, -INFINITY
            for i in range(node.first, node.stop):
                low, high = min(low, values[i]), max(high, values[i])
            box[column], box[width + column] = low, high
        return
    middle = split_points(tree, node.first, node.stop, misplaced)
    node.children, tree.node_count = left, left + 2
    tree.nodes[left] = Node(node.first, middle, 0, 0)
    tree.nodes[left + 1] = Node(middle, node.stop, 0, 0)
    build_node(tree, left, misplaced)
    build_node(tree, left + 1, misplaced)
    node.min_row = min(tree.nodes[left].min_row, tree.nodes[left + 1].min_row)
    for column in range(width):
        box[column] = min(child_boxes[column], child_boxes[2 * width + column])
        box[width + column] = max(child_boxes[width + column], child_boxes[3 * width + column])


cdef Py_ssize_t split_points(
    TreeData* tree, Py_ssize_t first, Py_ssize_t stop, int64_t* misplaced
) noexcept nogil:
    """Partition the points from `first` to `stop`. Return the start of the upper part."""
    cdef const double* keys
    cdef Py_ssize_t pivot = choose_pivot(tree, first, stop, &keys)
    cdef const int64_t* rows = tree.rows
    cdef double key = keys[pivot]
    cdef int64_t row = rows[pivot]
    cdef Py_ssize_t i, column, is_misplaced, middle = first, count = 0
    for i in range(first, stop):
        misplaced[i] = is_less(keys[i], rows[i], key, row)
        middle += misplaced[i]
    # Listing the misplaced points first avoids an unpredictable branch.
    for i in range(first, stop):
        is_misplaced = misplaced[i] != (i < middle)
        misplaced[count] = i
        count += is_misplaced
    for column in range(tree.width):
        swap_pairs(tree.points + column * tree.stride, misplaced, count // 2)
    swap_pairs(tree.rows, misplaced, count // 2)
    return middle


cdef inline bint is_less(
    double key, int64_t row, double other_key, int64_t other_row
) noexcept nogil:
    return (key < other_key) | ((key == other_key) & (row < other_row))


ctypedef fused element:
    double
    int64_t


cdef inline void swap_pairs(
    element* values, const int64_t* misplaced, Py_ssize_t pair_count
) noexcept nogil:
    cdef Py_ssize_t i, a, b
    for i in range(pair_count):
        a, b = misplaced[i], misplaced[pair_count + i]
        values[a], values[b] = values[b], values[a]


cdef Py_ssize_t choose_pivot(
    const TreeData* tree, Py_ssize_t first, Py_ssize_t stop, const double** keys
) noexcept nogil:
    """Point `keys` at the column in which a sample spreads most, and return its median point."""
    cdef Py_ssize_t sample[SAMPLE_SIZE]
    cdef double values[SAMPLE_SIZE + 1]
    cdef int64_t rows[SAMPLE_SIZE + 1]
    cdef Py_ssize_t i, j, column, rank, median = 0, step = (stop - first) // SAMPLE_SIZE
    cdef double low, high, max_spread = -1
    cdef const double* points
    cdef uint64_t random_state = tree.node_count
    for i in range(SAMPLE_SIZE):
        random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL
        sample[i] = first + i * step + ((random_state >> 32) * step >> 32)
    for column in range(tree.width):
        points, low, high = tree.points + column * tree.stride, INFINITY, -INFINITY
        for i in range(SAMPLE_SIZE):
            low, high = min(low, points[sample[i]]), max(high, points[sample[i]])
        if high - low > max_spread:
            max_spread, keys[0] = high - low, points
    for i in range(SAMPLE_SIZE):
        values[i], rows[i] = keys[0][sample[i]], tree.rows[sample[i]]
    values[SAMPLE_SIZE], rows[SAMPLE_SIZE] = INFINITY, 0  # pads the last vector
    for i in range(SAMPLE_SIZE):
        rank = 0
        for j in range(SAMPLE_SIZE + 1):
            rank += is_less(values[j], rows[j], values[i], rows[i])
        median += sample[i] * (rank == SAMPLE_SIZE // 2)
    return median


cdef void search_node(
    const TreeData* tree, const Query* query, Py_ssize_t node_index, double bound
) noexcept nogil:
    cdef const Node* node = tree.nodes + node_index
    cdef double left, right
    cdef Py_ssize_t block
    # Comparing row indexes too prunes nodes that hold only duplicates.
    if not is_within_bound(query.buffer, bound, tree.start + node.min_row):
        return
    if not node.children:
        for block in range((node.stop - node.first + BLOCK - 1) // BLOCK):
            push_block(tree, query, node.first + block * BLOCK, node.stop)
        # An up-to-date bound prunes more nodes.
        if query.buffer.size > query.k + query.k // 4:
            trim(query.buffer, query.k)
        return
    prefetch(tree.nodes + node.children, 0, 3)
    left = compute_node_distance(tree, query.values, node.children)
    right = compute_node_distance(tree, query.values, node.children + 1)
    search_node(tree, query, node.children + (right < left), min(left, right))
    search_node(tree, query, node.children + (right >= left), max(left, right))


cdef inline void push_block(
    const TreeData* tree, const Query* query, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef double distances[BLOCK]
    cdef Py_ssize_t i, row
    cdef uint64_t mask, candidate_mask = 0
    cdef Neighbour candidate
    compute_block_distances(tree.points + first, tree.stride, query.values, tree.width, distances)
    for i in range(BLOCK // DOUBLE_LANES):
        mask = mask_less_equal((<vdouble*>distances)[i], query.buffer.bound)
        candidate_mask |= mask << (i * DOUBLE_LANES)
    candidate_mask &= (<uint64_t>1 << min(stop - first, <int>BLOCK)) - 1
    while candidate_mask:
        i = find_lowest_bit(candidate_mask)
        candidate_mask &= candidate_mask - 1
        row = tree.rows[first + i]
        candidate.distance, candidate.row = distances[i], tree.start + row
        if is_within_bound(query.buffer, candidate.distance, candidate.row):
            candidate.label = tree.labels[row] if tree.labels else 0
            push(query.buffer, query.k, candidate)


cdef inline double compute_node_distance(
    const TreeData* tree, const double* query, Py_ssize_t node
) noexcept nogil:
    cdef const double* box = tree.boxes + 2 * tree.width * node
    # A constant width lets the compiler unroll the loops, whose overhead exceeds their work.
    if tree.width == 2:
        return compute_box_distance(box, query, 2)
    if tree.width == 3:
        return compute_box_distance(box, query, 3)
    return compute_box_distance(box, query, tree.width)


cdef inline double compute_box_distance(
    const double* box, const double* query, Py_ssize_t width
) noexcept nogil:
    cdef double nearest[WIDTH_LIMIT]
    cdef Py_ssize_t column
    for column in range(WIDTH_LIMIT):
        if column == width:
            break
        nearest[column] = min(max(query[column], box[column]), box[width + column])
    return compute_squared_distance(nearest, query, width)
