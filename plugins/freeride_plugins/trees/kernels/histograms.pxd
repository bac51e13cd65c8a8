from libc.stdint cimport int64_t, uint8_t

from freeride.reduction.cells cimport IntegerCells
from freeride_plugins.trees.kernels.binning cimport BinEncoder
from freeride_plugins.trees.kernels.cells cimport CellKind
from freeride_plugins.trees.kernels.partition cimport RowPartition


# Histograms of shape (slots, cells, cell_width), and the slot of each node or -1.
cdef struct HistogramArray:
    IntegerCells statistics
    CellKind kind
    Py_ssize_t cell_width
    const int64_t* slots


cdef void accumulate_histograms(
    BinEncoder encoder, RowPartition partition, HistogramArray histograms, uint8_t* bin_cache
) noexcept nogil
