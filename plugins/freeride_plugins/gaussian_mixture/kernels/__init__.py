"""The compiled loops of `gaussian-mixture`."""

from freeride import use_vector_kernels

use_vector_kernels(__path__)
