"""The host's buffers as arrays."""

import math
from types import SimpleNamespace
from typing import Self

import numpy as np

from freeride.errors import InputError, UsageError

# The constants of freeride.h.
FLOAT32, FLOAT64, INT32, INT64 = 1, 2, 3, 4
_DTYPES = {FLOAT32: np.float32, FLOAT64: np.float64, INT32: np.int32, INT64: np.int64}


def wrap_host_array(
    address: int, type_code: int, shape: tuple[int, ...], writable: bool = False
) -> np.ndarray:
    """Return a view of the buffer at `address`, valid only during the host's call."""
    if type_code not in _DTYPES:
        raise UsageError(f"The type {type_code} is not one of FREERIDE_FLOAT32 to FREERIDE_INT64.")
    if min(shape, default=0) < 0:
        raise UsageError(f"A buffer cannot have the shape {shape}.")
    dtype: np.dtype = np.dtype(_DTYPES[type_code])
    if not math.prod(shape):
        return np.empty(shape, dtype)
    if not address:
        raise UsageError(f"A buffer for {math.prod(shape):,} values is a null pointer.")
    interface = {"version": 3, "data": (address, not writable), "shape": shape}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"typestr": dtype.str}))


def copy_to_host(name: str, array: np.ndarray, address: int, type_code: int, capacity: int) -> None:
    """Copy `array` to `address`. Rounding to float32 is allowed; any other loss raises first."""
    if array.size > capacity:
        raise UsageError(f"{name!r} has {array.size:,} values, but the buffer holds {capacity:,}.")
    buffer = wrap_host_array(address, type_code, array.shape, writable=True)
    with np.errstate(all="ignore"):
        converted = array.astype(buffer.dtype, copy=False)
    if buffer.dtype.kind == "i":
        fits = array.dtype.kind != "f" and np.array_equal(converted, array)
    else:
        fits = np.array_equal(np.isinf(converted), np.isinf(array))
    if array.size and not fits:
        raise UsageError(f"The {array.dtype} values of {name!r} do not fit in {buffer.dtype}.")
    buffer[...] = converted


class HostBaskets:
    """Baskets in the form of a sparse matrix, which the reader takes without a copy."""

    def __init__(self, offsets: int, items: int, count: int) -> None:
        if count < 0:
            raise UsageError(f"There cannot be {count} baskets.")
        self.indptr = wrap_host_array(offsets, INT64, (count + 1,))
        if self.indptr[0] < 0 or (self.indptr[1:] < self.indptr[:-1]).any():
            raise InputError("The offsets of baskets must be from 0 up, and never decrease.")
        self.indices = wrap_host_array(items, INT32, (int(self.indptr[-1]),))
        used = self.indices[self.indptr[0] :]
        if used.min(initial=0) < 0:
            raise InputError(f"Items are numbers from 0, but one is {used.min()}.")
        self.data = np.broadcast_to(True, self.indices.shape)
        self.shape = count, int(used.max(initial=-1)) + 1

    def tocsr(self) -> Self:
        return self
