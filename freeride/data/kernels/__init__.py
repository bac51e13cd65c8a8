"""The Cython kernels of the readers."""

from freeride.simd import use_vector_kernels

use_vector_kernels(__path__)
