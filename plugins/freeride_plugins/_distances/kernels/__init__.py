"""Exact Euclidean distances at the speed of a matrix product.

Only the exact distance (`exact.pxd`) determines a result. It is summed in float64 in a fixed order,
so it has the same bits on every processor, and large offsets cause no cancellation.

Most pairs are pruned without it. The centers or queries become `Targets`: shifted to an origin
among them, scaled, and rounded to float32. Rows are converted alike, one tile at a time
(`tiles.pxd`), and a register-blocked product gives each pair a score, |target|^2 - 2 row.target,
with a known error bound. Where it is faster, the product is quantized to int16. Scores differ
between vector levels, but only prune pairs that provably are not nearest.

A tile holds one row in each vector lane, so finding a row's best target, or the rows within a
query's bound, needs no operation across lanes.
"""

from freeride import use_vector_kernels

use_vector_kernels(__path__)
