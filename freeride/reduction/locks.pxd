"""Spin locks of one word, and atomic updates."""

from libc.stdint cimport int64_t


cdef extern from * nogil:
    int RELAXED "__ATOMIC_RELAXED"
    int ACQUIRE "__ATOMIC_ACQUIRE"
    int RELEASE "__ATOMIC_RELEASE"
    int64_t load "__atomic_load_n"(const int64_t* word, int order)
    void store "__atomic_store_n"(int64_t* word, int64_t value, int order)
    int64_t exchange "__atomic_exchange_n"(int64_t* word, int64_t value, int order)
    int64_t fetch_add "__atomic_fetch_add"(int64_t* word, int64_t value, int order)
    bint compare_exchange "__atomic_compare_exchange_n"(
        int64_t* word, int64_t* expected, int64_t value, bint weak, int success, int failure
    )

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    MAX_SPIN_COUNT = 256


cdef inline void acquire(int64_t* lock) noexcept nogil:
    cdef int spin_count = 0
    while exchange(lock, 1, ACQUIRE):
        while load(lock, RELAXED):
            spin_count += 1
            # With more threads than cores, the holder may be waiting for this very core.
            if spin_count > MAX_SPIN_COUNT:
                sched_yield()


cdef inline void release(int64_t* lock) noexcept nogil:
    store(lock, 0, RELEASE)


cdef inline void update_min_atomically(int64_t* word, int64_t value) noexcept nogil:
    cdef int64_t current = load(word, RELAXED)
    while value < current and not compare_exchange(word, &current, value, True, RELAXED, RELAXED):
        pass


cdef inline void update_max_atomically(int64_t* word, int64_t value) noexcept nogil:
    cdef int64_t current = load(word, RELAXED)
    while value > current and not compare_exchange(word, &current, value, True, RELAXED, RELAXED):
        pass
