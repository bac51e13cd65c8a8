"""The compiled loops of the tree engine.

Every value is handled as a key: an unsigned 64-bit integer that sorts as the value does. A split is
scored by its loss, the sum over both sides of weight times impurity; the lowest loss is the highest
gain. Floating-point losses only shortlist splits, and `criterion.compare_splits` decides near-ties,
so the order in which splits are evaluated never affects the tree.
"""

from freeride import use_vector_kernels

use_vector_kernels(__path__)
