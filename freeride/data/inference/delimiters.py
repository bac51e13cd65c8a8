"""Infers the delimiter and the quoting of a text file, and splits its head into records."""

import re
from itertools import accumulate, islice, repeat

from freeride.data.inference.text_sample import (
    SAMPLE_ROWS,
    RecordSample,
    Row,
    TextHead,
    find_modal_width,
    iter_nonblank_rows,
)
from freeride.data.parsing import cells
from freeride.data.request import InputOptions, Request
from freeride.errors import InputError, UsageError

#: In the order that breaks a tie: commas also occur inside numbers.
DELIMITERS = "\t;,|"
_DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", " ": "spaces"}
_FIMI_SUFFIXES = (".dat", ".fimi", ".spmf")
#: Rows are rectangular if at least this fraction has the modal width.
_MIN_RECTANGULAR_FRACTION = 0.8
#: A record may span lines, so the sample takes this many lines for each row.
_LINES_PER_SAMPLE_ROW = 4
_LIBSVM_LINE = rb"[-+.,\deE]++([ \t]++(qid|\d++):[-+.\deE]++)*+\s*+(#.*)?"


def is_fimi(request: Request, head: TextHead) -> bool:
    options = request.options
    is_declared = head.suffix in _FIMI_SUFFIXES or head.text.startswith((b"@CONVERTED", b"@ITEM="))
    allows_lines = options.layout in (None, "baskets") and not options.item and not options.basket
    return is_declared and allows_lines and request.kind == "baskets" and not options.delimiter


def sample_records(request: Request, head: TextHead, default: str | None = None) -> RecordSample:
    """Split `head` into records. `default` is the delimiter to assume if `head` shows none."""
    lines = head.text.splitlines(keepends=True)
    sep_line = re.fullmatch(rb'"?sep=([ -~\t])"?[\r\n]+', lines[0]) if lines else None
    first_line = int(sep_line is not None)
    stop_line = first_line + _LINES_PER_SAMPLE_ROW * SAMPLE_ROWS
    text = b"".join(lines[first_line:stop_line]).decode()
    delimiter = (
        ("," if head.suffix == ".xlsx" else head.delimiter or get_delimiter_option(request.options))
        or (sep_line and sep_line[1].decode())
        or _infer_delimiter(request, head, text, default)
    )
    records = list(islice(iter_nonblank_rows(text, delimiter), SAMPLE_ROWS + 1))
    is_truncated = not head.is_complete or len(lines) > stop_line or len(records) > SAMPLE_ROWS
    if len(records) > 1 and is_truncated:
        records.pop()  # It may be truncated inside quotes.
    line_offsets = list(accumulate(map(len, lines), initial=head.offset))[first_line:]
    offsets = [line_offsets[0], *(line_offsets[stop] for _, stop, _ in records)]
    rows = [list(map(str.strip, row, repeat(cells.PADDING))) for _, _, row in records]
    line_numbers = [head.line_number + first_line + start for start, _, _ in records]
    return RecordSample(head, delimiter, rows, offsets, line_numbers)


def get_delimiter_option(options: InputOptions) -> str | None:
    """Return the validated `delimiter` option, with names such as `tab` resolved."""
    if (given := options.delimiter) is None:
        return None
    delimiter = {"\\t": "\t", "tab": "\t", "space": " "}.get(given, given)
    if not re.fullmatch(r'[^\0"\r\n]|([^\w\0"\r\n\\]|_)+', delimiter):
        raise UsageError(
            "The delimiter must be one character, punctuation such as '::', 'tab' or 'space', "
            f"not {given!r}."
        )
    return delimiter


def describe_delimiter(delimiter: str) -> str:
    return _DELIMITER_NAMES.get(delimiter, repr(delimiter))


def _infer_delimiter(request: Request, head: TextHead, text: str, default: str | None) -> str:
    if head.suffix in (".tsv", ".tab") and "\t" in text:
        return "\t"
    if re.match(r'"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]', text):
        return " "  # Quoted names, as R's write.table separates them.
    words = [line.split() for line in text.splitlines()[:SAMPLE_ROWS] if line.strip()]
    is_aligned = " " in text and "," not in text and len(set(map(len, words))) == 1 < len(words[0])
    if is_aligned and all(map(cells.is_number, words[-1])):
        return " "  # Numbers, aligned by any mix of spaces and tabs.
    if not (scores := _score_delimiters(request, text)):
        return _infer_space_or_single_column(request, head, text, words, default)
    best = max(scores, key=scores.__getitem__)
    # Commas that all look like prose or decimal marks may be inside the items.
    if best == "," and not scores[best][0] and not re.search(r"(?<!\d),\S|,[^\s\d]", text):
        alternative = re.search(r"[^,\s]([\t;])\S", text)
        if alternative and alternative[1] in scores:
            raise _create_delimiter_error(request, head, alternative[1], best)
    return best


def _score_delimiters(request: Request, text: str) -> dict[str, tuple[bool, int]]:
    """Return for each plausible delimiter whether the rows are rectangular, and its row count."""
    scores = {}
    for delimiter in filter(text.__contains__, DELIMITERS):
        rows = islice(iter_nonblank_rows(text, delimiter), SAMPLE_ROWS)
        widths = [len(row) for _, _, row in rows]
        split_count = sum(width > 1 for width in widths)
        width, count = find_modal_width(widths)
        if width > 1 and count / len(widths[widths.index(width) :]) >= _MIN_RECTANGULAR_FRACTION:
            scores[delimiter] = (True, count)
        elif delimiter != request.options.item_separator and (
            2 * split_count > len(widths)
            or (request.kind == "baskets" and split_count and delimiter != "|")
        ):
            scores[delimiter] = (False, split_count)
    return scores


def _infer_space_or_single_column(
    request: Request, head: TextHead, text: str, words: list[Row], default: str | None
) -> str:
    """Return the delimiter if none of `DELIMITERS` is plausible. `words` are the split lines."""
    reads_baskets = request.kind == "baskets"
    by_suffix = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(head.suffix)
    are_spaces_quoted = " " in text and " " not in "".join(text.split('"')[::2])
    if by_suffix and (text.count('"') >= len(words) or are_spaces_quoted):
        return by_suffix
    if all(len(row) < 2 for row in words):
        return default or by_suffix or (" " if reads_baskets else ",")
    second_half = words[len(words) // 2 :]
    if all(cells.is_number(cell) for row in second_half for cell in row) or default == " ":
        return " "
    if request.options.item_separator:
        return by_suffix or "\t"
    if not reads_baskets or request.options.item:
        width, count = find_modal_width([len(row) for row in words])
        is_rectangular = width > 1 and count / len(words) >= _MIN_RECTANGULAR_FRACTION
        return " " if is_rectangular else by_suffix or ","
    if "|" in text and not default:
        raise _create_delimiter_error(request, head, "|", " ")
    if default or not by_suffix:
        return default or " "
    raise InputError(
        f"{head.name} has spaces but no other delimiter. If they separate the items, add "
        f"{request.format_option('delimiter', ' ')}; if each line is one item, "
        f"{request.format_option('delimiter', ',')}."
    )


def _create_delimiter_error(request: Request, head: TextHead, *delimiters: str) -> InputError:
    names = " or by ".join(map(describe_delimiter, delimiters))
    options = (request.format_option("delimiter", each.replace("\t", "tab")) for each in delimiters)
    return InputError(f"{head.name} may be delimited by {names}. Add {' or '.join(options)}.")


def build_opening_quote_pattern(delimiter: bytes) -> bytes:
    """Match a quote at the start of a field. The literal comes first, for a fast search."""
    return rb'"(?:(?<![^\r\n]")|(?<=%b")|(?<=%b "))' % ((re.escape(delimiter),) * 2)


def find_backslash_escape(text: bytes, delimiter: str) -> int:
    """Return the offset of the first field that is well-formed only if `\\"` is a quote, or -1."""
    if b"\\" not in text or b'\\"' not in text:
        return -1
    opening = build_opening_quote_pattern(delimiter.encode())
    end = rb" *(?:%b|[\r\n]|\Z)" % re.escape(delimiter.encode())
    escaped_field = re.compile(rb'"(?:[^"\\]|\\.)*+(")' + end, re.DOTALL)
    field_start, field_end = re.compile(opening), re.compile(end)
    for match in re.finditer(opening + rb'(?:[^"]|"")*+("?)', text):
        if b'\\"' in match[0] and (escaped := escaped_field.match(text, match.start())):
            is_closed = match[1] and field_end.match(text, match.end())
            # Standard CSV closes `"a\", b"` early, which leaves a stray quote.
            closing = escaped.start(1)
            if not is_closed or (closing >= match.end() and not field_start.match(text, closing)):
                return match.start()
    return -1


def reject_libsvm(head: TextHead) -> None:
    """Reject lines of `label index:value ...`, whose pairs would be read as categories."""
    lines = head.text.splitlines()[:SAMPLE_ROWS]
    lines = list(filter(None, (line.strip() for line in lines if not line.startswith(b"#"))))
    if not all(re.fullmatch(_LIBSVM_LINE, line) for line in lines):
        return
    pairs = [pair for line in lines for pair in line.partition(b"#")[0].split()[1:]]
    is_ragged = len({len(line.split()) for line in lines}) > 1
    # Columns of times, such as `7 10:30`, have the same form.
    if pairs and (is_ragged or not all(re.fullmatch(rb"\d\d?:[0-5]\d", pair) for pair in pairs)):
        raise InputError(
            f"{head.name} is in the libsvm format (label index:value ...), which is not supported. "
            f"In Python, use X, y = sklearn.datasets.load_svmlight_file({head.name!r}), and pass "
            "X as the data and y as the label."
        )
