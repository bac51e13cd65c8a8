"""A physical projection on at most 64 items, for a search without time constraints.

An event is a bit mask, and a pattern is a list of positions: the event at which its first match in
each sequence ends. Counting extensions adds one mask for each position, and projecting reads one
byte, however long the sequences are.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from freeride_plugins.prefixspan.kernels.projection cimport Child, Frame, Projector, get_top_frame

from freeride_plugins._utils.allocation import allocate


cdef extern from * nogil:
    int count_trailing_zeros "__builtin_ctzll"(uint64_t word)
    int count_leading_zeros "__builtin_clzll"(uint64_t word)
    int count_ones "__builtin_popcountll"(uint64_t word)
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    ROW_STEP = 16
    EVENT_BYTES = 32  # without the row: two masks, a hash and positions
    PREFETCH_DISTANCE = 16
    TILE_SIZE = 128
    # Costs of the two ways to project, in tests of one bit of one position.
    POSITION_LOOP_COST = 5
    BIT_LOOP_COST = 2

# 64 counters, sliced by bit: bit i of `planes[k]` is bit k of counter i.
cdef struct Counters:
    uint64_t planes[32]
    int plane_count


@cython.final
cdef class SuccessorTable:
    """Pushes its frames on the stack of `projector`. A new `build` replaces the previous table."""

    def __init__(self, Projector projector):
        self.projector, self.max_bytes = projector, projector.max_bytes // 4
        self.event_memory = allocate(0)

    def __dealloc__(self):
        free(self.item_buffer.start)
        free(self.position_buffer.start)

    cdef bint can_hold(self, Py_ssize_t event_count, Py_ssize_t item_count) noexcept nogil:
        cdef Py_ssize_t event_bytes = EVENT_BYTES + get_row_bytes(item_count)
        return item_count <= MAX_TABLE_ITEMS and event_count * event_bytes <= self.max_bytes

    cdef int build(
        self,
        const int32_t* tokens,
        Py_ssize_t item_count,
        Py_ssize_t event_count,
        int32_t min_count,
    ) except -1 nogil:
        """Project the top frame on the items of the ascending `tokens`.

        Pushes a frame for the same pattern, with those tokens as its children. `event_count` is an
        upper bound on their occurrences plus the pattern's count.
        """
        cdef Frame source = get_top_frame(self.projector)[0]
        cdef Py_ssize_t index, capacity = event_count + 2
        cdef Py_ssize_t max_count = source.occurrence_count or self.projector.sequence_count
        if self.item_buffer.start == NULL:
            self.projector.reserve(&self.item_buffer, self.projector.item_count * sizeof(uint64_t))
            memset(self.item_buffer.start, 0, self.item_buffer.capacity)
        max_count = min(max_count, event_count)
        self.row_bytes = get_row_bytes(item_count)
        cdef Py_ssize_t nbytes = capacity * (20 + self.row_bytes) + 16 * max_count
        if nbytes > len(self.event_memory):
            with gil:
                replace_event_memory(self, nbytes)
        self.projector.reserve(&self.position_buffer, (max_count + 1) * sizeof(int32_t))
        self.successors = &self.event_memory[0]
        self.event_masks = <uint64_t*> (self.successors + capacity * self.row_bytes)
        self.suffix_masks = self.event_masks + capacity
        self.sequence_candidates = self.suffix_masks + capacity
        self.itemset_candidates = self.sequence_candidates + max_count
        self.event_hashes = <uint32_t*> (self.itemset_candidates + max_count)

        cdef uint64_t* item_bits = <uint64_t*> self.item_buffer.start
        for index in range(item_count):
            self.codes[index] = tokens[index] >> 1
            item_bits[self.codes[index]] = <uint64_t> 1 << index
        cdef Py_ssize_t count = fill_events(self, self.projector, &source)
        for index in range(item_count):
            item_bits[self.codes[index]] = 0
        push_children(self, source.length, 0, count, count, 0, 0, min_count, True)
        return 0

    cdef int32_t extend(self, Child child, int32_t min_count, bint needs_positions) except -1 nogil:
        """Push a frame for `child` of the top frame, if it has frequent extensions.

        Returns their highest count, or 0. They get their positions only if `needs_positions`.
        """
        cdef const Frame* parent = get_top_frame(self.projector)
        cdef uint64_t last_event = <uint64_t> 1 << child.tag
        cdef uint64_t allowed = parent.sequence_extensions
        if not child.token & 1:
            last_event |= parent.last_event
            allowed = parent.itemset_extensions
        # An item can join the last event only if it is a later sibling of the same kind.
        allowed &= ~(<uint64_t> 1) << child.tag if self.projector.has_itemsets else 0
        return push_children(
            self,
            parent.length + 1,
            child.start,
            child.count,
            parent.positions_end,
            last_event,
            allowed,
            min_count,
            needs_positions,
        )

    cdef bint is_dominated(self) noexcept nogil:
        """Return whether an item can be inserted in the top frame's pattern with no effect.

        Only its last two events and the gap between them are tried.
        """
        cdef const Frame* frame = get_top_frame(self.projector)
        cdef const Frame* prefix = frame - count_ones(frame.last_event)
        cdef const int32_t* all_positions = <int32_t*> self.position_buffer.start
        cdef const int32_t* positions = all_positions + frame.positions_start
        cdef const int32_t* previous = all_positions + prefix.positions_start
        cdef const int32_t* last_previous = previous + prefix.occurrence_count - 1
        cdef int last_item = 63 - count_leading_zeros(frame.last_event), item
        cdef uint64_t in_last = 0, in_previous = ~prefix.last_event, in_gap = ~in_last, remaining
        cdef Py_ssize_t index
        cdef int32_t position
        if self.projector.has_itemsets:
            in_last = ~frame.last_event & (<uint64_t> 1 << last_item) - 1
        for index in range(frame.occurrence_count):
            position = positions[index]
            while previous < last_previous and previous[1] < position:
                previous += 1
            in_previous &= self.event_masks[previous[0]]
            in_gap = remaining = in_gap & self.suffix_masks[previous[0]]
            while remaining:
                item = count_trailing_zeros(remaining)
                remaining &= remaining - 1
                if find_successor(self, previous[0], item) >= position:
                    in_gap ^= <uint64_t> 1 << item
            while in_last and position:
                in_last &= self.event_masks[position]
                position = find_superset(self, position, frame.last_event, last_item)
            if not in_last | in_previous | in_gap:
                return False
        return True

    cdef uint32_t hash_support(self, Child child) noexcept nogil:
        """Return the sum of the hashes of the sequences that contain `child`."""
        cdef const int32_t* positions = <int32_t*> self.position_buffer.start + child.start
        cdef uint32_t total = 0
        cdef Py_ssize_t index
        for index in range(child.count):
            total += self.event_hashes[positions[index]]
        return total


cdef int replace_event_memory(SuccessorTable table, Py_ssize_t nbytes) except -1:
    """Access to a table is scattered, so huge pages save most of its TLB misses."""
    nbytes = max(nbytes, min(2 * len(table.event_memory), table.max_bytes))
    table.projector.allocated_bytes += nbytes - len(table.event_memory)
    table.event_memory = allocate(0)
    table.event_memory = allocate(nbytes)
    return 0


cdef inline Py_ssize_t get_row_bytes(Py_ssize_t item_count) noexcept nogil:
    return (item_count + ROW_STEP - 1) & -ROW_STEP


cdef Py_ssize_t fill_events(
    SuccessorTable table, Projector projector, const Frame* source
) noexcept nogil:
    """Copy the suffixes that have any of the table's items. Returns their number."""
    cdef const uint64_t* item_bits = <uint64_t*> table.item_buffer.start
    cdef const int32_t* tokens = projector.tokens
    cdef int32_t* positions = <int32_t*> table.position_buffer.start
    cdef uint64_t* masks = table.event_masks
    cdef Py_ssize_t index, position, start, end, first, event = 0, count = 0, sequence = -1
    cdef Py_ssize_t size = source.occurrence_count if source.length else projector.sequence_count
    cdef uint64_t mask
    cdef bint is_complete
    table.has_long_sequences = False
    for index in range(size):
        if source.length == 0:
            sequence, start = index, projector.offsets[index]
        elif source.occurrences[index].sequence == sequence:
            continue
        else:
            sequence = source.occurrences[index].sequence
            start = source.occurrences[index].position + 1
        end, first = projector.offsets[sequence + 1], event
        masks[first] = 0
        event += 1
        if projector.has_itemsets:
            while start < end and not tokens[start] & 1:
                start += 1
            mask = 0
            for position in range(start, end):
                is_complete = tokens[position] & (mask != 0)
                event += is_complete
                mask = (0 if is_complete else mask) | item_bits[tokens[position] >> 1]
                masks[event] = mask
            event += mask != 0
        else:
            for position in range(start, end):
                masks[event] = mask = item_bits[tokens[position] >> 1]
                event += mask != 0
        if event == first + 1:
            event = first
            continue
        positions[count] = first
        count += 1
        table.has_long_sequences |= event - first > 256
        link_events(table, first, event)
        if table.sequence_hashes != NULL:
            for position in range(first, event):
                table.event_hashes[position] = table.sequence_hashes[sequence]
    return count


cdef inline void link_events(SuccessorTable table, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """Fill the suffix masks and successors of one sequence. Bytes of absent items are undefined."""
    cdef Py_ssize_t event, offset, row_bytes = table.row_bytes
    cdef const uint64_t* masks = table.event_masks
    cdef uint64_t* suffix_masks = table.suffix_masks
    cdef uint8_t* row = table.successors + (end - 1) * row_bytes
    cdef uint64_t suffix = 0, mask
    suffix_masks[end - 1] = 0
    for event in range(end - 1, first, -1):
        mask = masks[event]
        suffix |= mask
        suffix_masks[event - 1] = suffix
        row -= row_bytes
        offset = 0
        while offset < row_bytes:
            memcpy(row + offset, row + row_bytes + offset, ROW_STEP)
            offset += ROW_STEP
        while mask:
            row[count_trailing_zeros(mask)] = <uint8_t> event
            mask &= mask - 1


cdef inline int32_t decode_successor(int32_t position, uint8_t low_byte) noexcept nogil:
    return position + 1 + <uint8_t> (low_byte - position - 1)


cdef inline int32_t find_successor(SuccessorTable table, int32_t position, int item) noexcept nogil:
    """Return the first event after `position` that has `item`. There must be one."""
    position = decode_successor(position, table.successors[position * table.row_bytes + item])
    while table.has_long_sequences and not table.event_masks[position] >> item & 1:
        position += 256
    return position


cdef inline int32_t find_superset(
    SuccessorTable table, int32_t position, uint64_t itemset, int item
) noexcept nogil:
    """Return the first event after `position` that has `itemset`, or 0. `item` is a member."""
    while table.suffix_masks[position] & itemset == itemset:
        position = find_successor(table, position, item)
        if table.event_masks[position] & itemset == itemset:
            return position
    return 0


cdef inline int32_t push_children(
    SuccessorTable table,
    Py_ssize_t length,
    Py_ssize_t start,
    Py_ssize_t count,
    Py_ssize_t free_start,
    uint64_t last_event,
    uint64_t allowed,
    int32_t min_count,
    bint needs_positions,
) except -1 nogil:
    """Extend the pattern whose `count` positions begin at `start`, as in `SuccessorTable.extend`.

    The items in `allowed` may join `last_event`. New positions are stored from `free_start`.
    """
    cdef const int32_t* positions = <int32_t*> table.position_buffer.start + start
    cdef const uint64_t* suffix_masks = table.suffix_masks
    cdef uint64_t* candidates = table.sequence_candidates
    cdef Counters sequence_counters, itemset_counters
    cdef Py_ssize_t index
    for index in range(count):
        candidates[index] = suffix_masks[positions[index]]
    cdef uint64_t sequence_extensions = count_bits(&sequence_counters, candidates, count, min_count)
    cdef uint64_t itemset_extensions = 0
    if allowed:
        fill_itemset_candidates(table, positions, count, last_event, allowed)
        itemset_extensions = count_bits(
            &itemset_counters, table.itemset_candidates, count, min_count
        )
    if not sequence_extensions | itemset_extensions:
        return 0

    cdef Frame* frame = table.projector.push(length, NULL, count)
    frame.is_in_table, frame.last_event = True, last_event
    frame.positions_start, frame.positions_end = start, free_start
    frame.sequence_extensions, frame.itemset_extensions = sequence_extensions, itemset_extensions
    cdef int32_t best_count = add_children(table, frame, &sequence_counters, sequence_extensions, 1)
    cdef Py_ssize_t itemset_child = frame.end_child
    if itemset_extensions:
        best_count = max(
            best_count, add_children(table, frame, &itemset_counters, itemset_extensions, 0)
        )
    if needs_positions:
        table.projector.reserve(&table.position_buffer, frame.positions_end * sizeof(int32_t))
        if sequence_extensions:
            project_sequence_extensions(table, frame, itemset_child)
        if itemset_extensions:
            project_itemset_extensions(table, frame, itemset_child)
    return best_count


cdef inline int32_t add_children(
    SuccessorTable table, Frame* frame, const Counters* counters, uint64_t items, bint starts_event
) except -1 nogil:
    cdef int item, plane
    cdef int32_t count, best_count = 0
    while items:
        item = count_trailing_zeros(items)
        items &= items - 1
        count = 0
        for plane in range(counters.plane_count):
            count |= (counters.planes[plane] >> item & 1) << plane
        table.projector.add_children(1)[0] = Child(
            table.codes[item] << 1 | starts_event, count, count, item, frame.positions_end
        )
        frame.positions_end += count + 1  # An unconditional write may pass the end by one.
        best_count = max(best_count, count)
    return best_count


cdef void fill_itemset_candidates(
    SuccessorTable table,
    const int32_t* positions,
    Py_ssize_t count,
    uint64_t last_event,
    uint64_t allowed,
) noexcept nogil:
    cdef int last_item = 63 - count_leading_zeros(last_event)
    cdef Py_ssize_t index
    cdef int32_t position
    cdef uint64_t found
    for index in range(count):
        position = positions[index]
        found = table.event_masks[position]
        while table.suffix_masks[position] & allowed & ~found:
            position = find_superset(table, position, last_event, last_item)
            if not position:
                break
            found |= table.event_masks[position]
        table.itemset_candidates[index] = found & allowed


cdef void project_sequence_extensions(
    SuccessorTable table, const Frame* frame, Py_ssize_t end_child
) noexcept nogil:
    cdef int32_t* all_positions = <int32_t*> table.position_buffer.start
    cdef const int32_t* positions = all_positions + frame.positions_start
    cdef const uint64_t* candidates = table.sequence_candidates
    cdef const uint8_t* successors = table.successors
    cdef const Child* children = table.projector.children
    cdef Py_ssize_t child, index, count = frame.occurrence_count, row_bytes = table.row_bytes
    cdef Py_ssize_t start, stop, total_count = 0
    cdef int32_t* cursors[MAX_TABLE_ITEMS]
    cdef int32_t* cursor
    cdef int32_t position
    cdef uint64_t items, frequent = frame.sequence_extensions
    cdef int item
    for child in range(frame.next_child, end_child):
        cursors[children[child].tag] = all_positions + children[child].start
        total_count += children[child].count
    if (end_child - frame.next_child) * count < (
        POSITION_LOOP_COST * count + BIT_LOOP_COST * total_count
    ):
        # The rows of a tile stay in the first-level cache for all children.
        start = 0
        while start < count:
            stop = min(start + <Py_ssize_t> TILE_SIZE, count)
            for index in range(start, stop):
                prefetch(successors + positions[index] * row_bytes)
            for child in range(frame.next_child, end_child):
                item = children[child].tag
                cursors[item] = project_item(
                    table, item, positions + start, candidates + start, stop - start, cursors[item]
                )
            start = stop
    else:
        for index in range(count):
            if index + PREFETCH_DISTANCE < count:
                prefetch(successors + positions[index + PREFETCH_DISTANCE] * row_bytes)
            position, items = positions[index], candidates[index] & frequent
            while items:
                item = count_trailing_zeros(items)
                items &= items - 1
                cursor = cursors[item]
                cursor[0] = decode_successor(position, successors[position * row_bytes + item])
                cursors[item] = cursor + 1
    if table.has_long_sequences:
        for child in range(frame.next_child, end_child):
            cursor, item = all_positions + children[child].start, children[child].tag
            for index in range(children[child].count):
                while not table.event_masks[cursor[index]] >> item & 1:
                    cursor[index] += 256


cdef inline int32_t* project_item(
    SuccessorTable table,
    int item,
    const int32_t* positions,
    const uint64_t* candidates,
    Py_ssize_t count,
    int32_t* cursor,
) noexcept nogil:
    """Write the successors of the `positions` that have one. Returns the new `cursor`."""
    cdef const uint8_t* column = table.successors + item
    cdef Py_ssize_t index, row_bytes = table.row_bytes
    cdef uint64_t bit = <uint64_t> 1 << item
    for index in range(count):
        cursor[0] = decode_successor(positions[index], column[positions[index] * row_bytes])
        cursor += candidates[index] & bit != 0
    return cursor


cdef void project_itemset_extensions(
    SuccessorTable table, const Frame* frame, Py_ssize_t first_child
) noexcept nogil:
    cdef int32_t* all_positions = <int32_t*> table.position_buffer.start
    cdef const Child* children = table.projector.children
    cdef int last_item = 63 - count_leading_zeros(frame.last_event), item
    cdef int32_t* cursors[MAX_TABLE_ITEMS]
    cdef Py_ssize_t index
    cdef int32_t position
    cdef uint64_t remaining, items
    for index in range(first_child, frame.end_child):
        cursors[children[index].tag] = all_positions + children[index].start
    for index in range(frame.occurrence_count):
        position = all_positions[frame.positions_start + index]
        remaining = table.itemset_candidates[index] & frame.itemset_extensions
        while remaining:
            items = remaining & table.event_masks[position]
            remaining ^= items
            while items:
                item = count_trailing_zeros(items)
                items &= items - 1
                cursors[item][0] = position
                cursors[item] += 1
            if remaining:
                position = find_superset(table, position, frame.last_event, last_item)


cdef inline uint64_t add_two(uint64_t* plane, uint64_t left, uint64_t right) noexcept nogil:
    """Add two masks to `plane` with a carry-save adder. Returns the carry."""
    cdef uint64_t partial = plane[0] ^ left, carry = plane[0] & left | partial & right
    plane[0] = partial ^ right
    return carry


cdef inline uint64_t add_one(uint64_t* plane, uint64_t mask) noexcept nogil:
    cdef uint64_t carry = plane[0] & mask
    plane[0] ^= mask
    return carry


cdef inline uint64_t count_bits(
    Counters* counters, const uint64_t* masks, Py_ssize_t count, int32_t min_count
) noexcept nogil:
    """Count each bit over `masks`. Returns the bits that reach `min_count`."""
    if count < min_count:
        return 0
    cdef uint64_t ones = 0, twos = 0, fours = 0, carry, low, high, frequent
    cdef uint64_t* planes = counters.planes
    cdef int plane, plane_count = max(64 - count_leading_zeros(count), 3)
    cdef Py_ssize_t index
    for plane in range(3, plane_count):
        planes[plane] = 0
    while count:
        if count >= 8:
            low = add_two(&ones, masks[0], masks[1])
            low = add_two(&twos, low, add_two(&ones, masks[2], masks[3]))
            high = add_two(&ones, masks[4], masks[5])
            high = add_two(&twos, high, add_two(&ones, masks[6], masks[7]))
            carry = add_two(&fours, low, high)
            masks, count = masks + 8, count - 8
        else:
            carry = 0  # So few masks carry each counter past 7 at most once.
            for index in range(count):
                carry |= add_one(&fours, add_one(&twos, add_one(&ones, masks[index])))
            count = 0
        for plane in range(3, plane_count):
            carry = add_one(&planes[plane], carry)
    planes[0], planes[1], planes[2], counters.plane_count = ones, twos, fours, plane_count
    frequent = ~(<uint64_t> 0)
    for plane in range(plane_count):
        frequent = planes[plane] & frequent if min_count >> plane & 1 else planes[plane] | frequent
    return frequent
