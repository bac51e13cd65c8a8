"""Options as a host writes them: `k=8 threads=2 include='green tea'`."""

import shlex
from typing import Any

from freeride.data.request import InputOptions
from freeride.driver.keywords import Option, get_options
from freeride.driver.settings import Settings
from freeride.errors import UsageError

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def parse_keywords(plugin: type, text: str) -> dict[str, Any]:
    """Return keywords for `freeride.run`, which refuses the unknown ones."""
    options = get_options(InputOptions) | get_options(Settings) | get_options(plugin)
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot read the options {text!r}: {error}.") from None
    keywords: dict[str, Any] = {}
    for word in words:
        name, equals, value_text = word.partition("=")
        if not equals or name.startswith("-"):
            raise UsageError(f"Write each option as name=value, as in 'k=8', not {word!r}.")
        name = name.replace("-", "_")
        option = options.get(name)
        value = _parse_value(option, value_text) if option else value_text
        keywords[name] = [*keywords.get(name, ()), value] if option and option.repeatable else value
    return keywords


def _parse_value(option: Option, text: str) -> Any:
    choices = {str(choice): choice for choice in option.choices}
    try:
        if parse := option.field.metadata.get("parse"):
            return parse(text)
        if option.kind is bool:
            return _BOOLEANS[text.lower()]
        return choices.get(text, text) if choices else option.kind(text)
    except KeyError, ValueError:
        raise UsageError(f"The option {option.field.name} cannot be {text!r}.") from None
