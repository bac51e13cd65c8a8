import pickle

import pyarrow as pa
import pytest

from freeride.formats.batches import BatchSource, map_ahead, regrouped

TABLE = pa.table({"n": range(10)})


def test_a_batch_source_can_be_iterated_repeatedly_and_pickled():
    source = BatchSource.from_batches(iter(TABLE.to_batches(3)))
    for copy in source, source, pickle.loads(pickle.dumps(source)):
        assert (copy.rows, pa.Table.from_batches(copy)) == (10, TABLE)


@pytest.mark.parametrize("batch_rows", [1, 3, 4, 10])
def test_groups_do_not_depend_on_the_batch_size(batch_rows):
    groups = map(pa.Table.from_batches, regrouped(TABLE.to_batches(batch_rows), 4))
    assert list(groups) == [TABLE[:4], TABLE[4:8], TABLE[8:]]


@pytest.mark.parametrize("threads", [1, 3])
def test_map_ahead_keeps_the_order_and_bounds_the_read_ahead(threads):
    lengths, read_lengths = [5, *range(20_000, 20_030), 7], []

    def read_batches():
        for length in lengths:
            read_lengths.append(length)
            yield range(length)

    outputs = []
    for output in map_ahead(len, read_batches(), threads):
        outputs.append(output)
        assert len(read_lengths) - len(outputs) <= 2 * threads
    assert outputs == lengths
