"""Inputs for the sequence miner, and its results in the form of `sequence_oracle`."""

import random

import pyarrow as pa

import freeride

LOG_COLUMNS = {"sequence": "id", "time": "time", "item": "item"}


def parse_sequences(*texts):
    """Read sequences such as `p@0 q@0 r@7`. Without `@`, the time is the position."""
    sequences = []
    for text in texts:
        events = {}
        for position, word in enumerate(text.split()):
            item, _, time = word.partition("@")
            events.setdefault(int(time or position), set()).add(item)
        sequences.append(sorted(events.items()))
    return sequences


def to_event_log(sequences):
    rows = [
        (key, time, item)
        for key, sequence in enumerate(sequences)
        for time, items in sequence
        for item in sorted(items)
    ]
    return pa.table(dict(zip(LOG_COLUMNS.values(), zip(*rows, strict=True), strict=True)))


def generate_small_sequences(generator):
    """Return sequences that are short enough for the oracle, some of them equal."""
    alphabet, width = "abcdef"[: generator.randint(2, 6)], generator.choice([1, 1, 2, 3])
    sequences = []
    for _ in range(generator.randint(1, 9)):
        times = sorted(generator.sample(range(-3, 10), generator.randint(1, 7 - width)))
        sizes = [generator.randint(1, width) for _ in times]
        events = [set(generator.choices(alphabet, k=size)) for size in sizes]
        sequences.append(list(zip(times, events, strict=True)))
    return sequences + generator.choices(sequences, k=generator.randint(0, 8))


def choose_time_limits(generator):
    limits = {
        "min_gap": generator.randint(1, 2),
        "max_gap": generator.randint(2, 5),
        "max_window": generator.randint(2, 7),
    }
    return {name: value for name, value in limits.items() if generator.random() < 0.3}


def generate_skewed_sequences(sequence_count, item_count, max_length, max_width=1, seed=0):
    """Return lists of events whose items follow Zipf's law."""
    generator, items = random.Random(seed), range(item_count)
    weights = [1 / (item + 1) for item in items]
    return [
        [
            generator.choices(items, weights, k=generator.randint(1, max_width))
            for _ in range(generator.randint(1, max_length))
        ]
        for _ in range(sequence_count)
    ]


def mine_log(sequences, **options):
    return freeride.run("prefixspan", to_event_log(sequences), **LOG_COLUMNS, **options)


def to_counts(result):
    """Return the count of each pattern, or the three counts of each rule, in row order."""
    counts = {}
    for row in result.to_arrow().to_pylist():
        if "sequence" in row:
            events, value = row["sequence"], row["count"]
        else:
            events = [*row["antecedent"], row["consequent"]]
            value = row["count"], row["antecedent_count"], row["consequent_count"]
        counts[tuple(map(tuple, events))] = value
    assert len(counts) == len(result)
    return counts
