"""The compiled loops of `_moments`."""

from freeride import use_vector_kernels

use_vector_kernels(__path__)
