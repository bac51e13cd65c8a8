"""The compiled loops of `knn`."""

from freeride import use_vector_kernels

use_vector_kernels(__path__)
