"""Formatting of labels and counts for terminals and reports."""

import re

# Control characters, line breaks, non-characters, and Unicode's default ignorable code points.
_INVISIBLE = (
    r"\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_UNUSUAL_EDGE_WHITESPACE = r"^[^\S ]|[^\S ]$"
# Scripts with contextual glyph shaping: Arabic, the Indic scripts and related ones.
_JOINING_SCRIPT = (
    r"[\u0620-\u0dff\u0f00-\u109f\u1780-\u17b3\u17b6-\u17ff\u1820-\u1cff\ua800-\uabff"
    r"\ufb50-\ufdff\ufe70-\ufefc\U00010ac0-\U00011fff\U0001e900-\U0001e95f]"
)
_EMOJI = (
    r"[\xa9\xae\u203c\u2049\u2122\u2139\u2190-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
)
_IDEOGRAPH = r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
# Contexts in which an invisible character changes the glyphs of adjacent characters.
_SHAPING_SEQUENCES = (
    rf"(?<={_JOINING_SCRIPT})(?:\u200d|\u200c(?={_JOINING_SCRIPT}))",
    rf"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])",
    rf"(?<={_IDEOGRAPH})[\ufe00-\ufe02\U000e0100-\U000e01ef]",
    r"(?<=[\u1820-\u18aa])[\u180b-\u180f]",  # Mongolian
    r"(?<=[#*0-9])\ufe0f(?=\u20e3)",  # keycap emoji
    r"(?<=\U0001f3f4)[\U000e0030-\U000e007a]{3,6}\U000e007f",  # subdivision flag emoji
)
_ESCAPE_PATTERN = "|".join([*_SHAPING_SEQUENCES, f"([{_INVISIBLE}]|{_UNUSUAL_EDGE_WHITESPACE})"])


def visible(label: object) -> str:
    """Return `label` as text, with escapes such as `\\n` for invisible characters."""
    text = str(label)
    if text.isascii() and text.isprintable():  # The pattern takes milliseconds to compile.
        return text
    return re.sub(_ESCAPE_PATTERN, _escape_match, text)


def _escape_match(match: re.Match[str]) -> str:
    return ascii(match[1])[1:-1] if match[1] else match[0]


def clipped(label: object, most: int) -> str:
    """Return `visible(label)`, truncated to `most` characters."""
    text = visible(label)
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(count: int, noun: str) -> str:
    """Return text such as `3 rows`. In a phrase, `|` ends the noun: `row| without an item`."""
    noun, _, suffix = noun.partition("|")
    return f"{count:,} {noun}{'' if count == 1 else 's'}{suffix}"
