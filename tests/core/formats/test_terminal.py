from freeride.formats.terminal import format_table


def test_a_table_drops_minor_columns_then_truncates_text_then_drops_last_columns():
    rows = [{"text": "茶" * 15, "minor": 1, "first": 2, "last": 3}]
    assert format_table(rows, 50, ["minor"])[1].split() == ["茶" * 15, "1", "2", "3"]
    assert format_table(rows, 49, ["minor"])[1].split() == ["茶" * 15, "2", "3"]
    assert format_table(rows, 33, ["minor"])[1].split() == ["茶" * 8 + "...", "2", "3"]
    _, row, footer = format_table(rows, 32, ["minor"])
    assert (row.split(), footer) == (["茶" * 8 + "...", "2"], "Too wide to show: minor, last")
