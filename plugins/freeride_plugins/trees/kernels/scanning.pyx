"""Runs all steps of a pass over one chunk while releasing the GIL only once."""

from libc.stdint cimport int64_t, uint8_t

from freeride.reduction.cells cimport integer_cells
from freeride_plugins.trees.kernels.binning cimport BinEncoder
from freeride_plugins.trees.kernels.buffer cimport Buffer, get_address
from freeride_plugins.trees.kernels.collector cimport PointCollector
from freeride_plugins.trees.kernels.columns cimport round_up_to_even
from freeride_plugins.trees.kernels.histograms cimport HistogramArray, accumulate_histograms
from freeride_plugins.trees.kernels.partition cimport RowPartition
from freeride_plugins.trees.kernels.routing cimport Router

import numpy as np


def scan_chunk(
    RowPartition partition,
    BinEncoder encoder,
    *,
    Router router=None,
    histograms=None,
    histogram_slots=None,
    criterion=None,
    candidates=None,
    candidate_slots=None,
    cache=None,
):
    """Route the rows, add them to `histograms`, and collect the points in `candidates`.

    Each step runs only if its argument is given. `histogram_slots` and `candidate_slots` hold each
    node's slot, or -1. Return the block of points, and the value that `cache` names: "bins" for the
    bin indexes, or "partition" for the compressed partition.
    """
    cdef HistogramArray target
    cdef Buffer stack = Buffer(), scratch = Buffer(), bins = Buffer()
    cdef Buffer low_bits = Buffer(), high_runs = Buffer()
    cdef bint caches_partition = cache == "partition", caches_bins = cache == "bins"
    cdef uint8_t* bin_cache = NULL
    cdef PointCollector collector = None
    if candidates is not None:
        collector = PointCollector(encoder, candidates, candidate_slots)
    if histograms is not None:
        target = HistogramArray(
            integer_cells(histograms),
            criterion.kind,
            criterion.cell_width,
            <const int64_t*>get_address(histogram_slots),
        )
    with nogil:
        if router is not None:
            router.move_rows(partition, stack, scratch)
        if caches_partition:
            partition.compress_rows(low_bits, high_runs)
        if caches_bins:
            bin_cache = <uint8_t*>bins.extend(
                encoder.row_bytes * round_up_to_even(partition.columns.row_count)
            )
        if histograms is not None:
            accumulate_histograms(encoder, partition, target, bin_cache)
        if caches_bins:
            encoder.set_bin_pointers(partition.columns, bin_cache)
        if collector is not None:
            collector.collect_points(partition)
    cached = None
    if caches_partition:
        cached = (
            partition.segment_memory.copy_to_array(np.int64),
            low_bits.release_as_array(np.uint16),
            high_runs.release_as_array(np.uint32),
        )
    if caches_bins:
        cached = bins.release_as_array(np.uint8)
        encoder.attach_bins(partition.columns, cached)
    return None if collector is None else collector.release_block(), cached
