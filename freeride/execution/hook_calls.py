"""Finds, validates and calls a plugin's hooks.

pluggy declares and validates them, once for each class. Calls then go straight to the method, which
keeps a pass cheap and leaves pluggy's frames out of the author's traceback.
"""

import inspect
import traceback
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pluggy

from freeride.errors import FreerideError, PluginError, ResourceError, suggestion
from freeride.hookspecs import Hooks

_HOOK_PARAMETERS = {
    name: tuple(inspect.signature(spec).parameters)[1:]
    for name, spec in vars(Hooks).items()
    if hasattr(spec, "freeride_spec")
}


def find_hook(owner: object, name: str) -> Callable[..., Any] | None:
    """Return the hook as a function of all the parameters of its specification, or None."""
    cls: type = type(owner)
    parameters = get_implemented_hooks(cls).get(name)
    if parameters is None:
        return None
    method = getattr(owner, name)
    if parameters == _HOOK_PARAMETERS[name]:
        return method
    indexes = [_HOOK_PARAMETERS[name].index(parameter) for parameter in parameters]
    return lambda *arguments: method(*(arguments[index] for index in indexes))


def require_hook(owner: object, name: str, needed_by: str) -> Callable[..., Any]:
    """Like `find_hook`, but raise `PluginError` if `owner` lacks the hook."""
    if isinstance(owner, type):
        raise PluginError(f"{owner.__name__} is a class; {needed_by} needs an instance of it.")
    hook = find_hook(owner, name)
    if hook is None:
        signature = ", ".join(("self", *_HOOK_PARAMETERS[name]))
        raise PluginError(
            f"{type(owner).__name__} has no {name} hook, which {needed_by} needs. "
            f"Add `@hookimpl def {name}({signature})`."
        )
    return hook


def wrap_hook_error(
    error: BaseException, owner: object, hook_name: str, location: str = ""
) -> BaseException:
    """Return the error to raise for one that a hook of `owner`, a class or instance, raised."""
    if isinstance(error, FreerideError | KeyboardInterrupt):
        return error
    hook = f"{(owner if isinstance(owner, type) else type(owner)).__name__}.{hook_name}"
    wrapped: FreerideError
    if isinstance(error, MemoryError):
        wrapped = ResourceError(f"{hook} ran out of memory{location}. Lower --memory or --threads.")
    else:
        message = f"{hook} failed{location}: {type(error).__name__}: {error}"
        wrapped = PluginError(message, _format_plugin_traceback(error))
    wrapped.__cause__ = error
    return wrapped


def wrap_load_error(error: BaseException, plugin_name: str) -> PluginError:
    message = f"The plugin {plugin_name} cannot be loaded: {type(error).__name__}: {error}"
    return PluginError(message, _format_plugin_traceback(error))


@lru_cache(maxsize=256)
def get_implemented_hooks(cls: type) -> dict[str, tuple[str, ...]]:
    """Return the parameters of each hook of `cls`. Raise for mistakes that pluggy accepts."""
    manager = pluggy.PluginManager("freeride")
    manager.register(cls)
    hooks = {}
    for name, caller in vars(manager.hook).items():
        for implementation in caller.get_hookimpls():
            _validate_hook(cls, name, implementation)
            hooks[name] = tuple(implementation.argnames)
    for name in _HOOK_PARAMETERS.keys() - hooks.keys():
        method = getattr(cls, name, None)
        if hasattr(method, "freeride_impl"):
            raise PluginError(
                f"{cls.__name__}.{name} is compiled, and pluggy sees only Python functions. "
                "Keep hooks in a .py file and call the kernel from there."
            )
        if callable(method):
            raise PluginError(f"{cls.__name__}.{name} lacks the @hookimpl decorator.")
    return hooks


def _validate_hook(cls: type, name: str, implementation: pluggy.HookImpl) -> None:
    method = f"{cls.__name__}.{implementation.function.__name__}"
    if implementation.wrapper or implementation.hookwrapper:
        raise PluginError(f"{method} is a wrapper, but a hook has only one implementation.")
    if name not in _HOOK_PARAMETERS or implementation.function.__name__ != name:
        raise PluginError(
            f"{method} is marked @hookimpl, but the hooks are {', '.join(_HOOK_PARAMETERS)}."
            + suggestion(name, _HOOK_PARAMETERS)
        )
    allowed = _HOOK_PARAMETERS[name]
    for parameter in implementation.argnames:
        if parameter not in allowed:
            raise PluginError(
                f"{method} takes {parameter!r}, but the hook's arguments are {', '.join(allowed)}."
            )
    for parameter in implementation.kwargnames:
        if parameter in allowed:
            raise PluginError(f"{method} gives {parameter!r} a default, so it would not be passed.")
    if name != "iterate" and inspect.isgeneratorfunction(implementation.function):
        raise PluginError(f"{method} contains `yield`, so its body would never run.")


def _format_plugin_traceback(error: BaseException) -> str:
    """Format the traceback of `error` from the plugin's first frame on."""
    frames = error.__traceback__
    while frames:
        package = frames.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("freeride", "importlib"):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
