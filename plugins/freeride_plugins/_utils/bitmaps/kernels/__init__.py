"""Cython kernels. Each import selects the build for the processor's vector level."""

from freeride import use_vector_kernels

use_vector_kernels(__path__)
