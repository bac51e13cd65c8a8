from libc.stdint cimport int16_t


cdef enum:
    # The number of targets in a panel, so that each of its columns is one cache line.
    PANEL = 16
    # The length of a row quantized to int16. A target's is at most twice this, so that their dot
    # product fits an int32.
    QUANTIZED_LENGTH = 32_000

cdef struct TargetLayout:
    Py_ssize_t count
    Py_ssize_t width
    const double* exact  # the original values, of shape (count, width)
    const float* panels  # -2 (target - origin) scale, by panel, then column, then target
    const float* norms  # their squared lengths; infinite for the padding of the last panel
    const float* lengths  # zero for the padding
    const double* origin
    # The origin as two floats, for float32 rows: (row - origin_high) scale + origin_low.
    const float* origin_high
    const float* origin_low
    double scale
    float float_scale
    # A score's error is at most error (|target|^2 + 2 |row| |target|) + absolute_error...
    float error
    float absolute_error
    # ...provided that the row's squared length is below this.
    float max_safe_norm
    double max_value  # the maximum magnitude of a valid value
    float min_length
    float max_length
    # The panels quantized to int16, two columns in each lane; NULL if that would be slower.
    const int16_t* quantized_panels
    const float* units  # each target's quantization step
    float quantized_error


cdef class Targets:
    cdef TargetLayout layout
    cdef readonly object values
    cdef list arrays


cdef inline Py_ssize_t get_panel_offset(Py_ssize_t target, Py_ssize_t width) noexcept nogil:
    """Return the offset of the first column of `target`. Its columns are PANEL apart."""
    return (target & -PANEL) * width + (target & PANEL - 1)
