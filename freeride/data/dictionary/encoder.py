"""Encodes the labels of one column: items, categories or classes.

During the scan, `encode` returns provisional codes, in which 0 means missing. The rank's dictionary
stores labels of every type as text. After the scan the ranks merge their dictionaries, and
`finalize_codes` maps provisional codes to the sorted result. Normalizing and sorting visit each
distinct label once, never the rows.
"""

import threading
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from freeride.buffers import from_ragged, get_null_mask, take, to_arrow, to_numpy, to_ragged
from freeride.data.arrow_types import (
    Ragged,
    cast_to_text,
    has_scale,
    is_text_type,
    normalize_floats,
)
from freeride.data.context import ReadContext
from freeride.data.dictionary import spellings
from freeride.data.dictionary.budget import DictionaryBudget
from freeride.data.dictionary.thread_cache import ThreadCaches
from freeride.data.kernels import _codes, _vocabulary
from freeride.data.kernels._vocabulary import Vocabulary
from freeride.data.limits import MAX_LABELS
from freeride.data.messages import format_list
from freeride.data.parsing import cells
from freeride.errors import InputError, ResourceError
lazy from freeride.data.schema import match_categories

#: Arrow strings have 32-bit offsets.
_MAX_TEXT_BYTES = 1 << 31


class DictionaryEncoder:
    """`encode` and `finalize_codes` are thread-safe.

    `subject` names the column in messages. Labels that `is_from_text` are normalized. If
    `can_reread`, blocks may be encoded again after the scan. If `is_bounded`, the dictionary stops
    growing at the memory budget, and `allreduce_memory_error` must precede any use of the codes.
    """

    #: The final code of each provisional one.
    _final_codes: np.ndarray

    def __init__(
        self,
        context: ReadContext,
        subject: str,
        *,
        is_from_text: bool,
        can_reread: bool,
        is_bounded: bool = True,
    ) -> None:
        self._context, self._subject = context, subject
        self._is_from_text, self._can_reread = is_from_text, can_reread
        self._is_bounded, self._budget = is_bounded, DictionaryBudget(context.resources)
        self._vocabulary, self._lock = Vocabulary(), threading.Lock()
        self._vocabulary.add(np.zeros(2, np.int64), np.empty(0, np.uint8))
        self._caches = ThreadCaches(context.resources)
        self._value_types: set[pa.DataType] = set()
        #: Whether distinct spellings have been given one code, or have become missing.
        self.has_merged_labels = False

    def __len__(self) -> int:
        """Return the number of provisional codes, including 0."""
        return len(self._vocabulary)

    @property
    def is_full(self) -> bool:
        """Whether new labels get arbitrary codes, because the dictionary exceeds the budget."""
        return self._is_bounded and self._budget.is_full

    @property
    def thread_vocabulary(self) -> Vocabulary:
        """This thread's vocabulary, for a parser that encodes text itself."""
        return self._caches.by_type[str].vocabulary

    def translate_thread_codes(self, codes: np.ndarray) -> np.ndarray:
        """Replace `codes` of `thread_vocabulary` by provisional codes, in place."""
        return self._caches.by_type[str].translate(codes, self._insert)

    def get_local_labels(self) -> pa.Array:
        """Return this rank's labels so far as strings, not normalized."""
        return from_ragged(*self._vocabulary.get_labels(1))

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the provisional code of each value of `array`."""
        if array.type == pa.null():
            return np.zeros(len(array), np.int32)
        if pa.types.is_nested(array.type):
            raise InputError(f"{self._subject} holds {array.type}, but labels are single values.")
        if pa.types.is_integer(array.type) or array.type in (pa.float32(), pa.float64()):
            return self._encode_numbers(array)
        if is_text_type(array.type):
            self._value_types.add(pa.string())
            return self._encode_text(array)
        try:
            is_encoded = pa.types.is_dictionary(array.type)
            return self._encode_dictionary(array if is_encoded else array.dictionary_encode())
        except pa.ArrowException as error:
            raise InputError(f"{self._subject} cannot be read as labels: {error}.") from None

    def _encode_text(self, array: pa.Array) -> np.ndarray:
        labels = to_ragged(cast_to_text(array, fill_nulls=True))
        return self.translate_thread_codes(self.thread_vocabulary.add(*labels))

    def _encode_numbers(self, array: pa.Array) -> np.ndarray:
        """Look numbers up by their bits, and format only the new ones as text."""
        self._value_types.add(array.type)
        numbers, missing_mask = to_numpy(array), get_null_mask(array)
        cache = self._caches.by_type[numbers.dtype]
        wide_type = np.float64 if numbers.dtype.kind == "f" else np.int64
        if numbers.dtype.kind == "f":
            numbers = numbers + 0  # -0.0 + 0 is 0.0.
            is_nan = np.isnan(numbers)
            if is_nan.any():
                missing_mask = is_nan if missing_mask is None else missing_mask | is_nan

        def insert_numbers(words: Ragged) -> np.ndarray:
            new_numbers = to_arrow(words[1].view(wide_type).astype(numbers.dtype))
            offsets, text = to_ragged(cast_to_text(new_numbers))
            return self._insert((offsets.astype(np.int64), text))

        present = numbers if missing_mask is None else numbers[~missing_mask]
        present = present.astype(wide_type, copy=False)
        words = (np.arange(0, 8 * len(present) + 1, 8), present.view(np.uint8))
        present_codes = cache.translate(cache.vocabulary.add(*words), insert_numbers)
        if missing_mask is None:
            return present_codes
        codes = np.zeros(len(array), np.int32)
        codes[~missing_mask] = present_codes
        return codes

    def _encode_dictionary(self, array: pa.Array) -> np.ndarray:
        codes = np.add(to_numpy(array.indices), 1, dtype=np.int32, casting="unsafe")
        if (missing_mask := get_null_mask(array.indices)) is not None:
            codes[missing_mask] = 0
        if len(codes) and not 0 <= codes.min() <= codes.max() <= len(array.dictionary):
            raise InputError(f"{self._subject} is corrupt: a code has no category.")
        used_codes = _codes.find_present_codes(codes, len(array.dictionary) + 1)
        used_codes = used_codes[used_codes > 0]
        values = take(array.dictionary, used_codes - 1)
        self._value_types.add(pa.string() if is_text_type(values.type) else values.type)
        lookup_table = np.zeros(len(array.dictionary) + 1, np.int32)
        lookup_table[used_codes] = self._encode_text(normalize_floats(values))
        _codes.translate_codes(codes, lookup_table, codes)
        return codes

    def _insert(self, labels: Ragged) -> np.ndarray:
        """Add `labels` to the rank's dictionary, and return their provisional codes."""
        count, markers = len(labels[0]) - 1, {"", *self._context.request.missing_markers}
        has_markers = len(markers) > 1
        indexes = np.arange(count) if has_markers else _vocabulary.find_unnormalized_labels(*labels)
        is_present = np.ones(count, bool)
        try:
            texts = spellings.decode_labels(labels, indexes)
            is_present[indexes] = [self._normalize(text) not in markers for text in texts]
        except UnicodeDecodeError:
            raise InputError(f"{self._subject} holds text that is not UTF-8.") from None
        if not is_present.all():
            self.has_merged_labels = True
            labels = _codes.gather_rows(*labels, np.flatnonzero(is_present))
        codes = np.zeros(count, np.int32)
        with self._lock:
            if self.is_full:
                self._budget.sample(labels)
                codes[is_present] = 1
            else:
                old_count = len(self)
                codes[is_present] = new_codes = self._vocabulary.add(*labels)
                added_bytes = int(np.diff(labels[0]).sum(where=new_codes >= old_count))
                self._budget.record_size(len(self), added_bytes)
        self._check_label_count(len(self) - 1)
        return codes

    def _check_label_count(self, count: int) -> None:
        if count > MAX_LABELS:
            raise InputError(f"{self._subject} has more than {MAX_LABELS:,} labels, the limit.")

    def _normalize(self, label: str) -> str:
        return cells.normalize_text(label) if self._is_from_text else label

    def allreduce_memory_error(self, noun: str) -> ResourceError | None:
        """Return an error if the merged dictionary of `noun` would exceed the memory budget."""
        return self._budget.allreduce_error(self._context, self._vocabulary, self._subject, noun)

    def allgather_items(self, item_names: Mapping[str, str] | None = None) -> pa.Array:
        """Return the sorted items of all ranks. `item_names` replaces some labels."""
        if error := self.allreduce_memory_error("items"):
            raise error
        labels = self._allgather_labels(item_names or {})
        if self._is_from_text and not item_names and spellings.has_integers_as_floats(labels):
            labels, codes = spellings.strip_zero_fractions(labels)
            self._remap_codes(codes)
            self.has_merged_labels |= len(labels[0]) - 1 < len(codes)
            self._context.diagnostics.add_remark("read items that end in .0 as integers")
        return self._sort_labels(labels, self._allgather_value_type())

    def allgather_categories(self, parses_integers: bool = False) -> pa.Array:
        """Return the sorted labels of all ranks. With `parses_integers`, text may be integers."""
        labels, data_type = self._allgather_labels({}), self._allgather_value_type()
        can_be_integers = parses_integers and self._is_from_text and data_type == pa.string()
        if can_be_integers and (numbers := spellings.parse_integer_labels(labels)) is not None:
            order = np.argsort(numbers)
            self._apply_order(order)
            return to_arrow(numbers[order])
        return self._sort_labels(labels, data_type)

    def allgather_matches(self, categories: pa.Array) -> None:
        """Make the final codes indexes into `categories`, and warn about labels without a match."""
        labels = self._allgather_labels({})
        codes = match_categories(_cast_labels(labels, self._allgather_value_type()), categories)
        self._remap_codes(codes)
        unseen_indexes = np.flatnonzero(codes < 0)
        if unseen := sorted(spellings.decode_labels(labels, unseen_indexes)):
            warning = f"{self._subject} has unseen values: {format_list(unseen, 3)}."
            self._context.diagnostics.add_warning(warning)

    def finalize_codes(self, codes: np.ndarray) -> np.ndarray:
        """Return the final code of each provisional one, with -1 for missing."""
        if len(self) > len(self._final_codes):
            raise InputError(f"{self._subject} changed while it was being read.")
        final_codes = np.empty(len(codes), np.int32)
        _codes.translate_codes(codes, self._final_codes, final_codes)
        return final_codes

    def _allgather_labels(self, new_names: Mapping[str, str]) -> Ragged:
        """Return the normalized labels of all ranks, and map this rank's codes to them."""
        partitioner = self._context.partitioner
        self._caches = ThreadCaches(self._context.resources)  # Frees the memory of the old ones.
        parts = partitioner.allgather(self._vocabulary.get_labels(1), "dictionary labels")
        labels, codes = parts[0], np.arange(len(self) - 1, dtype=np.int32)
        if not self._can_reread:
            self._vocabulary = Vocabulary()
        if len(parts) > 1:
            merged = Vocabulary()
            codes = [merged.add(*part) for part in parts][partitioner.rank]
            self._check_label_count(len(merged))
            labels = merged.get_labels()
        if len(labels[1]) >= _MAX_TEXT_BYTES:
            raise InputError(f"The distinct labels of {self._subject} exceed the limit of 2 GB.")
        self._final_codes = np.concatenate([[-1], codes], dtype=np.int32)
        if replacements := self._find_replacements(labels, new_names):
            labels, codes = spellings.replace_labels(labels, replacements)
            self._remap_codes(codes)
            self.has_merged_labels |= len(labels[0]) - 1 < len(codes)
        return labels

    def _find_replacements(self, labels: Ragged, new_names: Mapping[str, str]) -> dict[int, str]:
        """Return the normalized or renamed text of each label that changes, by its index."""
        if new_names:
            indexes = np.arange(len(labels[0]) - 1)
        else:
            indexes = _vocabulary.find_unnormalized_labels(*labels)
        replacements, normalized_count, multiline_count = {}, 0, 0
        for index, label in zip(indexes, spellings.decode_labels(labels, indexes), strict=True):
            normalized = self._normalize(label)
            normalized_count += normalized != label
            multiline_count += "\n" in normalized and self._is_from_text
            if (new_label := new_names.get(normalized, normalized)) != label:
                replacements[int(index)] = new_label
        diagnostics = self._context.diagnostics
        diagnostics.add_global_count("normalized spaces or accents in {} label", normalized_count)
        diagnostics.add_global_count("found quoted line breaks in {} label", multiline_count)
        return replacements

    def _allgather_value_type(self) -> pa.DataType:
        schema = pa.schema([("", data_type) for data_type in self._value_types])
        parts = self._context.partitioner.allgather(schema.serialize().to_pybytes(), "label types")
        types = {each for part in parts for each in pa.ipc.read_schema(pa.py_buffer(part)).types}
        if len(types) > 1 and all(map(pa.types.is_integer, types)):
            return pa.uint64() if pa.uint64() in types else pa.int64()
        if len(types) > 1 and any(map(has_scale, types)):
            names = format_list(sorted(map(str, types)))
            raise InputError(f"{self._subject} must have one type throughout, not {names}.")
        return types.pop() if len(types) == 1 else pa.string()

    def _sort_labels(self, labels: Ragged, data_type: pa.DataType) -> pa.Array:
        if data_type == pa.string():
            if remark := spellings.describe_near_duplicates(labels):
                self._context.diagnostics.add_remark(remark)
            order = _vocabulary.argsort_labels(*labels)
            self._apply_order(order)
            return from_ragged(*_codes.gather_rows(*labels, order))
        values = _cast_labels(labels, data_type)
        indices = pc.sort_indices(values)
        self._apply_order(to_numpy(indices))
        return values.take(indices)

    def _apply_order(self, order: np.ndarray) -> None:
        """Give the label with the current code `order[i]` the code i."""
        new_codes = np.empty(len(order), np.int32)
        new_codes[order] = np.arange(len(order), dtype=np.int32)
        self._remap_codes(new_codes)

    def _remap_codes(self, new_codes: np.ndarray) -> None:
        _codes.translate_codes(self._final_codes[1:], new_codes, self._final_codes[1:])


def _cast_labels(labels: Ragged, data_type: pa.DataType) -> pa.Array:
    texts = from_ragged(*labels)
    try:
        return texts if data_type == pa.string() else texts.cast(data_type)
    except pa.ArrowException:  # Times of day and durations stay text.
        return texts
