cdef enum:
    # A trie of frequent itemsets holds their subsets too, so memory runs out before this depth.
    MAX_DEPTH = 64
