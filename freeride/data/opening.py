"""Connects the reader of a source to the builder of its chunks. Every function is collective.

The imports are lazy, which keeps the start of a small run short.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from freeride.data.context import ReadContext
from freeride.data.diagnostics import BLANK_ROWS, Diagnostics
from freeride.data.messages import format_list
from freeride.data.partitioning import RankPartitioner
from freeride.data.request import COLUMN_OPTIONS, TEXT_OPTIONS, Request
from freeride.data.sources import SliceableArray, SourceKind, classify_source, merge_source_kinds
from freeride.dataset import Context, Data, Local
from freeride.errors import InputError
from freeride.execution.pass_executor import PassExecutor
from freeride.wording import counted
lazy from freeride.data.baskets.attributes import attach_attributes
lazy from freeride.data.baskets.in_memory import read_lists, read_sparse_matrix
lazy from freeride.data.baskets.layouts import read_baskets
lazy from freeride.data.baskets.lines import read_basket_lines
lazy from freeride.data.inference.basket_lines import is_basket_per_line
lazy from freeride.data.inference.delimiters import is_fimi, sample_records
lazy from freeride.data.inference.headers import parse_numeric_row
lazy from freeride.data.inference.text_sample import TextHead
lazy from freeride.data.readers.base import BatchReader
lazy from freeride.data.readers.csv_reader import open_csv
lazy from freeride.data.readers.files import InputFile, find_files
lazy from freeride.data.readers.formats import (
    FILE_FORMATS,
    ArraySource,
    DelimitedText,
    detect_format,
)
lazy from freeride.data.readers.frames import open_array, open_frame
lazy from freeride.data.readers.text import TextFile
lazy from freeride.data.readers.text_formats import prepare_text_files
lazy from freeride.data.sequences.event_logs import create_text_layout_error, read_event_log
lazy from freeride.data.sequences.in_memory import read_sequence_lists
lazy from freeride.data.sequences.lines import is_spmf, read_sequence_lines
lazy from freeride.data.sparse.libsvm import is_libsvm, read_libsvm
lazy from freeride.data.sparse.matrices import compress_data, read_scipy_matrix
lazy from freeride.data.tables.arrays import is_numeric_array, read_numeric_array
lazy from freeride.data.tables.labels import check_pandas_index
lazy from freeride.data.tables.reader import read_table


def open_input(source: object, request: Request, executor: PassExecutor, run: Context) -> Data:
    """Open `source`, and report its note and warnings to `run`."""
    options = request.options
    if request.is_secondary and (options.skip_rows or options.header) and not request.skipped_row:
        # These options describe the first input. Applied to a second one that has no title or
        # header, they would drop its first rows, so they serve only if it is unreadable otherwise.
        with suppress(InputError):
            detecting = request.replace_options(skip_rows=None, header=False)
            return _open_input(source, detecting, executor, run)
    return _open_input(source, request, executor, run)


def _open_input(source: object, request: Request, executor: PassExecutor, run: Context) -> Data:
    for role, values in ("label", request.label), ("weight", request.weight):
        if not isinstance(values, str | int | None):
            check_pandas_index(source, values, role)
    input_kind = request.kind
    if input_kind == "sparse":  # A dense source is read as a matrix, and then compressed.
        request = replace(request, kind="matrix", is_sparse=True, checks_finite=False)
    partitioner = RankPartitioner(executor.communicator, isinstance(source, Local))
    diagnostics = Diagnostics()
    context = ReadContext(request, partitioner, diagnostics, executor, run)
    part = source.part if isinstance(source, Local) else source
    kind, part = classify_source(request, part, partitioner.is_local)
    _reject_options_of_other_kinds(request)
    if partitioner.is_local:
        kind = merge_source_kinds(request, partitioner.allgather(kind, "source kinds"))
    if kind == "files":
        data = _read_files(context, part or [])
    else:
        data = _read_from_memory(context, kind, part)
    if request.kind == "baskets" and (request.key_columns or request.weight is not None):
        data = attach_attributes(context, data)
    if request.is_sparse:
        data = compress_data(data)
    diagnostics.allreduce_counts(partitioner)
    if request.expects is not None and (blank_count := diagnostics.get_global_count(BLANK_ROWS)):
        diagnostics.add_warning(
            f"Skipped {counted(blank_count, 'empty row')}: results are for the other rows only."
        )
    run.note(diagnostics.describe_input(data, input_kind))
    for text in diagnostics.warnings:
        run.warn(text)
    return data


def _reject_options_of_other_kinds(request: Request) -> None:
    """Not collective."""
    layout = request.options.layout
    if request.kind != "sequences":
        names = ("sequence", "time", *["layout"] * (layout == "sequences"))
        request.reject_options(names, "a plugin that reads no sequences")
    if request.kind == "sequences":
        names = ("basket", "bins", *["layout"] * (layout not in ("long", "sequences")))
        request.reject_options(names, "a plugin that reads sequences")
    elif request.kind != "baskets":
        names = ("basket", "item", "quantity", "bins", *["layout"] * (layout != "table"))
        request.reject_options(names, "a plugin that reads no baskets")


def _read_from_memory(context: ReadContext, kind: SourceKind, source: Any) -> Data:
    """`source` is None on a rank that has no part."""
    request = context.request
    request.reject_options(TEXT_OPTIONS, "data in memory")
    if kind == "array":
        return _read_array(context, source)
    if kind == "columns":
        return _read_batches(context, open_frame(context, source))
    if request.is_sparse:
        return read_scipy_matrix(context, source)
    has_native_layout = request.options.layout == ("onehot" if kind == "sparse" else request.kind)
    layout = () if has_native_layout else ("layout",)
    inapplicable = ("basket", "item", "time", "quantity", *COLUMN_OPTIONS, *layout)
    request.reject_options(inapplicable, "lists and sparse matrices")
    if kind == "sparse":
        return read_sparse_matrix(context, source)
    if request.kind == "sequences":
        return read_sequence_lists(context, source or [])
    return read_lists(context, source or [])


def _read_files(context: ReadContext, paths: Sequence[object]) -> Data:
    partitioner, diagnostics = context.partitioner, context.diagnostics
    all_files = find_files(context, paths, detect_format)
    files = prepare_text_files(context, [file for file in all_files if file.size])
    local_formats = [(file.format_name, file.name) for file in files]
    parts = partitioner.allgather_parts(local_formats, "file formats")
    first_file_names = dict(reversed([entry for part in parts for entry in part]))
    if not first_file_names:
        raise InputError(f"{_allgather_first_name(partitioner, all_files)} is empty.")
    if len(first_file_names) > 1:
        names = format_list(first_file_names.values())
        raise InputError(f"The files must be of one kind, but these differ: {names}.")
    [(format_name, file_name)] = first_file_names.items()
    file_format = FILE_FORMATS[format_name]
    context.request.reject_options(file_format.inapplicable_options, file_format.description)
    match file_format.open(context, files):
        case DelimitedText(text_files):
            data = _read_text(context, text_files)
        case ArraySource(array):
            data = _read_array(context, array)
        case reader:
            data = _read_batches(context, reader)
    if not data.rows and context.request.expects is None:
        diagnostics.allreduce_counts(partitioner)
        noun = "rows" if data.items is None else context.request.kind
        raise InputError("; ".join([f"{file_name} has no {noun}", *diagnostics.remarks]) + ".")
    return data


def _allgather_first_name(partitioner: RankPartitioner, files: list[InputFile]) -> str | None:
    return partitioner.allgather_first(files[0].name if files else None, "first file name")


def _read_text(context: ReadContext, files: list[InputFile]) -> Data:
    request, partitioner = context.request, context.partitioner
    heads = (TextFile(request, file).read_head() for file in files)
    local_head = next((head for head in heads if head.text.strip()), None)
    head = partitioner.allgather_first(local_head, "head of the text")
    if head is None:
        raise InputError(f"{_allgather_first_name(partitioner, files)} has no rows.")
    if request.kind == "sequences" and not request.options.sequence:
        if request.options.layout == "sequences" or is_spmf(head):
            return read_sequence_lines(context, files, head)
        raise create_text_layout_error(request, head)
    if request.is_sparse and is_libsvm(head):
        return read_libsvm(context, files)
    if is_fimi(request, head):
        return read_basket_lines(context, files, head, None)
    sample = sample_records(request, head)
    if not sample.rows:
        raise InputError(f"{head.name} has no rows{'' if head.is_complete else ' near its start'}.")
    if request.kind == "baskets" and is_basket_per_line(request, sample):
        return read_basket_lines(context, files, head, sample)
    data = _read_batches(context, open_csv(context, files, sample))
    if request.options.skip_rows:
        local_fields = _read_skipped_numbers(request, files, head)
        fields = partitioner.allgather_first(local_fields, "skipped row")
        data._skipped_row = fields if fields and len(fields) >= len(data.columns) else ()
        if request.skipped_row and data._skipped_row not in ((), request.skipped_row):
            option = request.format_option("skip_rows", request.options.skip_rows)
            raise InputError(
                f"{head.name}, line {head.line_number - 1}: this row of numbers may be data, or a "
                f"title like the one that {option} skips in the first input. Remove the titles "
                "from the files, and omit the option."
            )
    return data


def _read_skipped_numbers(
    request: Request, files: list[InputFile], head: TextHead
) -> tuple[str, ...] | None:
    """Return the fields of the line before `head`, if they are numbers. Not collective."""
    file = next((file for file in files if file.name == head.name), None)
    if file is None:
        return None
    return parse_numeric_row(TextFile(request, file).read_line_before(head.offset))


def _read_array(context: ReadContext, array: SliceableArray | None) -> Data:
    """`array` is None on a rank that has no part."""
    is_numeric = is_numeric_array(context.request, array)
    if all(context.partitioner.allgather_parts(is_numeric, "array types")):
        return read_numeric_array(context, array)
    return _read_batches(context, open_array(context, array))


def _read_batches(context: ReadContext, reader: BatchReader) -> Data:
    if context.request.kind == "baskets":
        return read_baskets(context, reader)
    if context.request.kind == "sequences":
        return read_event_log(context, reader)
    return read_table(context, reader)
