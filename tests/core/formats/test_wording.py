import sys
import unicodedata

import pytest

from freeride.wording import visible


@pytest.mark.parametrize(
    "label",
    [
        "tea\u200b",
        "\ufefftea",
        "t\xade\u2060a\u200e",
        "t\u200ce\u200da\ufe0f",
        "tea\u3164\u034f",
        "tea\U000e0061\U000e0062\U000e0063\U000e007f",
        "\xa0tea\u3000",
        "1\ufe0f",
    ],
)
def test_invisible_characters_are_escaped(label):
    assert visible(label) == ascii(label)[1:-1]


def test_every_control_and_format_character_is_escaped():
    # These have glyphs: Arabic number signs and similar marks, and hieroglyphic controls.
    visible_codes = {*range(0x600, 0x606), 0x6DD, 0x70F, 0x890, 0x891, 0x8E2, 0x110BD, 0x110CD}
    visible_codes |= {*range(0x13430, 0x13440)}
    for code in range(sys.maxunicode + 1):
        if (
            unicodedata.category(chr(code)) in ("Cc", "Cf", "Cs", "Zl", "Zp")
            and code not in visible_codes
        ):
            assert visible(f"a{chr(code)}b") == ascii(f"a{chr(code)}b")[1:-1]


@pytest.mark.parametrize(
    "label",
    [
        "\u0645\u06cc\u200c\u0631\u0648\u0645",  # Persian
        "\u0dc1\u0dca\u200d\u0dbb\u0dd3",  # Sinhala
        "\u0d05\u0d35\u0d28\u0d4d\u200d",  # Malayalam
        "\u182d\u180b\u1820",  # Mongolian
        "\u845b\U000e0100",  # a variant of an ideograph
        "\U0001f469\U0001f3fd\u200d\U0001f373",  # a cook
        "\U0001f3f3\ufe0f\u200d\U0001f308",  # a rainbow flag
        "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",  # Scotland's
        "\u2764\ufe0f 1\ufe0f\u20e3",
    ],
)
def test_shaping_characters_are_kept_unless_repeated(label):
    assert visible(label) == label
    assert visible(f"{label}\u200c") == rf"{label}\u200c"
    assert visible(f"{label}\ufe0f\ufe0f").endswith(r"\ufe0f")
