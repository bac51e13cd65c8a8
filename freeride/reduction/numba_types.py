"""Makes `Cells` an argument type of numba functions, with `add(index, value=1)` and `size`.

numba imports this module when a function first gets such an argument. `add` mirrors the inline
functions of `cells.pxd`: it updates a private sum itself, and otherwise calls the compiled code.
"""

import platform

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import (
    NativeValue,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload_method,
    register_model,
    unbox,
)

_IS_X86 = platform.machine() == "x86_64"
_INT64_MIN = -(1 << 63)
_INDEX_MESSAGE = "add(index, value) needs an index from 0 to size - 1."
# Those of `KernelHandle`.
_MEMBERS = [
    ("private_sums", types.CPointer(types.int64)),
    ("layout", types.voidptr),
    ("update", types.voidptr),
    ("size", types.intp),
    ("scale", types.float64),
]


class CellsType(types.Type):
    def __init__(self, value_type):
        self.value_type = value_type
        super().__init__(f"Cells({value_type})")


#: By whether the cells are floats.
CELLS_TYPES = {False: CellsType(types.int64), True: CellsType(types.float64)}


@register_model(CellsType)
class _CellsModel(models.StructModel):
    def __init__(self, manager, cells_type):
        super().__init__(manager, cells_type, _MEMBERS)


for _name in ("private_sums", "size", "scale"):
    make_attribute_wrapper(CellsType, _name, _name)


@unbox(CellsType)
def _unbox_cells(cells_type, cells, unboxer):
    """Copy the handle, which stays valid because the caller holds `cells` during the call."""
    address = unboxer.pyapi.object_getattr_string(cells, "_handle_address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    handle_type = unboxer.context.get_value_type(cells_type)
    handle = unboxer.builder.load(unboxer.builder.bitcast(pointer, handle_type.as_pointer()))
    return NativeValue(handle)


@intrinsic
def _is_private(typing_context, cells, index):
    """Return whether `index` is in `private_sums`. In a loop, this takes one comparison."""

    def generate(context, builder, signature, arguments):
        handle = context.make_helper(builder, cells, arguments[0])
        is_shared = cgutils.is_null(builder, handle.private_sums)
        end = builder.select(is_shared, handle.size.type(0), handle.size)
        return builder.icmp_unsigned("<", arguments[1], end)

    return types.boolean(cells, types.intp), generate


@intrinsic
def _round_term(typing_context, scaled):
    """As `round_term` in `cells.pxd`."""

    def generate(context, builder, signature, arguments):
        (value,), integer = arguments, ir.IntType(64)

        def call(name, result_type, operand):
            function_type = ir.FunctionType(result_type, [operand.type])
            function = cgutils.get_or_insert_function(builder.module, function_type, name)
            return builder.call(function, [operand])

        if _IS_X86:
            pair = ir.VectorType(value.type, 2)(ir.Undefined)
            pair = builder.insert_element(pair, value, integer(0))
            return call("llvm.x86.sse2.cvtsd2si64", integer, pair)
        magnitude = call("llvm.fabs.f64", value.type, value)
        fits = builder.fcmp_ordered("<", magnitude, value.type(2.0**63))
        rounded = call("llvm.llrint.i64.f64", integer, value)
        return builder.select(fits, rounded, integer(_INT64_MIN))

    return types.int64(types.float64), generate


@intrinsic
def _add_with_overflow(typing_context, left, right):
    def generate(context, builder, signature, arguments):
        return builder.sadd_with_overflow(*arguments)

    return types.Tuple([types.int64, types.boolean])(types.int64, types.int64), generate


@intrinsic
def _call_update(typing_context, cells, index, value):
    def generate(context, builder, signature, arguments):
        handle = context.make_helper(builder, cells, arguments[0])
        operands = [handle.layout, *arguments[1:]]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.bitcast(handle.update, function_type.as_pointer()), operands)
        return context.get_dummy_value()

    return types.void(cells, types.intp, cells.value_type), generate


def _add_integer(cells, index, value=1):
    if _is_private(cells, index):
        cells.private_sums[types.intp(index)] += types.int64(value)
    elif 0 <= index < cells.size:
        _call_update(cells, types.intp(index), types.int64(value))
    else:
        raise IndexError(_INDEX_MESSAGE)


def _add_float(cells, index, value=1):
    if _is_private(cells, index):
        term = _round_term(types.float64(value) * cells.scale)
        total, has_wrapped = _add_with_overflow(cells.private_sums[types.intp(index)], term)
        if term != _INT64_MIN and not has_wrapped:
            cells.private_sums[types.intp(index)] = total
            return
    if not 0 <= index < cells.size:
        raise IndexError(_INDEX_MESSAGE)
    _call_update(cells, types.intp(index), types.float64(value))


@overload_method(CellsType, "add")
def _select_add(cells, index, value=1):
    if not isinstance(index, types.Integer):
        raise TypingError(f"add(index, value) needs one flat integer index, not {index}.")
    if cells.value_type == types.float64:
        return _add_float
    if isinstance(value, types.Float):
        raise TypingError("Cannot add floats to integer cells; declare them with dtype float.")
    return _add_integer
