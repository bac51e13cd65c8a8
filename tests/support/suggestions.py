"""Extracts the options that an error message suggests."""

import ast
import re


def parse_suggestions(error):
    """Return the keyword arguments of each choice that `error` lists, in order."""
    calls = [
        ast.parse(f"f({line})", mode="eval").body
        for line in re.findall(r"(?m)^    (\w+=.*)$", str(error))
    ]
    return [{word.arg: ast.literal_eval(word.value) for word in call.keywords} for call in calls]
