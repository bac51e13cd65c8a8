"""Centers or queries in the memory layout that the scoring kernels read."""

from libc.math cimport INFINITY, NAN, expm1, fabs, frexp, ldexp, rint, sqrt

import numpy as np

from freeride_plugins._distances.validation import MAX_VALUE

# With fewer targets or columns, quantizing the rows costs more than it saves. With more columns,
# the quantization error prunes too few pairs.
MIN_QUANTIZED_TARGETS = 24
QUANTIZED_WIDTHS = range(12, 4097)


cdef class Targets:
    """The points that rows are compared with. `values` must be valid. Thread-safe."""

    def __init__(self, values):
        self.values = np.ascontiguousarray(values, np.float64)
        count, width = self.values.shape
        cdef Py_ssize_t padded_count = (count + PANEL - 1) // PANEL * PANEL
        # The origin is a median, so that one outlier does not reduce the precision of all scores.
        sample = self.values[::count // 16 + 1].copy()
        sample.sort(axis=0)
        self.arrays = [
            sample[len(sample) // 2],
            np.zeros(padded_count * width, np.float32),
            np.zeros(2 * padded_count, np.float32),
            np.empty((2, width), np.float32),
        ]
        cdef const double[:, ::1] exact = self.values
        cdef const double[::1] origin = self.arrays[0]
        cdef float[::1] panels = self.arrays[1], norms = self.arrays[2]
        cdef float[:, ::1] origin_parts = self.arrays[3]
        norms[:padded_count] = INFINITY
        self.layout.max_value = MAX_VALUE
        self.layout.count, self.layout.width = count, width
        self.layout.exact, self.layout.origin = &exact[0, 0], &origin[0]
        with nogil:
            choose_scale(&self.layout)
            split_origin(&self.layout, &origin_parts[0, 0], &origin_parts[1, 0])
            fill_panels(&self.layout, &panels[0], &norms[0], &norms[padded_count])
        if count < MIN_QUANTIZED_TARGETS or width not in QUANTIZED_WIDTHS:
            return
        self.arrays += [
            np.zeros(padded_count * (width + 1), np.int16), np.zeros(padded_count, np.float32)
        ]
        cdef int16_t[::1] quantized_panels = self.arrays[4]
        cdef float[::1] units = self.arrays[5]
        with nogil:
            quantize_panels(&self.layout, &quantized_panels[0], &units[0])

    def __len__(self):
        return self.layout.count


cdef void choose_scale(TargetLayout* layout) noexcept nogil:
    """Set `scale` to a power of two that maps the targets into [-1, 1], and the error bounds."""
    cdef double spread = 0, offset = 0
    cdef Py_ssize_t target, column
    cdef int exponent
    for target in range(layout.count):
        for column in range(layout.width):
            spread = max(
                spread, fabs(layout.exact[target * layout.width + column] - layout.origin[column])
            )
    for column in range(layout.width):
        offset = max(offset, fabs(layout.origin[column]))
    frexp(spread, &exponent)
    # With a larger scale, scores would distinguish distances whose squares underflow.
    layout.scale = ldexp(1, min(-exponent, 400))
    layout.float_scale = layout.scale if exponent < 126 else NAN
    # One rounding for each column, and a few for the shift and for evaluating the bounds.
    layout.error = expm1(ldexp(layout.width + 16, -24))
    layout.absolute_error = 1e-30
    # A row below `max_safe_norm` overflows no score and has no value beyond `max_value`.
    cdef double max_safe_length = min(1e15, (layout.max_value - offset) * layout.scale / 2)
    layout.max_safe_norm = max_safe_length * max_safe_length if layout.error < 0.05 else 0


cdef void split_origin(TargetLayout* layout, float* origin_high, float* origin_low) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(layout.width):
        origin_high[column] = layout.origin[column]
        origin_low[column] = (origin_high[column] - layout.origin[column]) * layout.scale
    layout.origin_high, layout.origin_low = origin_high, origin_low


cdef void fill_panels(
    TargetLayout* layout, float* panels, float* norms, float* lengths
) noexcept nogil:
    cdef Py_ssize_t target, column, width = layout.width
    cdef double value, norm, min_norm = INFINITY, max_norm = 0
    cdef float* panel
    for target in range(layout.count):
        panel = panels + get_panel_offset(target, width)
        norm = 0
        for column in range(width):
            value = (layout.exact[target * width + column] - layout.origin[column]) * layout.scale
            panel[column * PANEL] = -2 * value
            norm += value * value
        norms[target], lengths[target] = norm, sqrt(norm)
        min_norm, max_norm = min(min_norm, norm), max(max_norm, norm)
    layout.panels, layout.norms, layout.lengths = panels, norms, lengths
    layout.min_length, layout.max_length = sqrt(min_norm), sqrt(max_norm)


cdef void quantize_panels(TargetLayout* layout, int16_t* quantized, float* units) noexcept nogil:
    cdef Py_ssize_t target, column, width = layout.width, pair_count = (width + 1) // 2
    cdef double value, norm, peak, step, level, squared_error, max_error = 0
    cdef const float* panel
    cdef int16_t* quantized_panel
    for target in range(layout.count):
        panel = layout.panels + get_panel_offset(target, width)
        quantized_panel = quantized + 2 * get_panel_offset(target, pair_count)
        norm = peak = squared_error = 0
        for column in range(width):
            value = panel[column * PANEL]
            norm, peak = norm + value * value, max(peak, fabs(value))
        if norm == 0:
            continue
        # A target shorter than the minimum step gets a large error, which disables quantization.
        units[target] = max(peak, sqrt(norm) / 2, 1e-12) / <double>QUANTIZED_LENGTH
        step = units[target]
        for column in range(width):
            value = panel[column * PANEL]
            level = rint(value / step)
            quantized_panel[column // 2 * 2 * PANEL + column % 2] = <int16_t>level
            squared_error += (value - level * step) * (value - level * step)
        max_error = max(max_error, sqrt(squared_error / norm))
    # A row's quantization error is at most half a step in each column.
    max_error += sqrt(width) / 2 / <double>QUANTIZED_LENGTH
    layout.quantized_error = layout.error + 1.02 * max_error
    if layout.quantized_error < 0.01:
        layout.quantized_panels, layout.units = quantized, units
