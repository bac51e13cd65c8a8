"""Delivers the events of a run to its listeners, through pluggy."""

from collections.abc import Iterable
from typing import Any

import pluggy

from freeride.dataset import Data
from freeride.errors import PluginError, UsageError, suggestion
from freeride.execution.hook_calls import wrap_hook_error
from freeride.hookspecs import ListenerHooks
from freeride.passes import Steps

_HOOK_NAMES = [name for name in vars(ListenerHooks) if name.startswith("on_")]


class RunListener:
    """Calls the hooks of `listeners`, in their order. A subclass may also wrap the run's steps."""

    _hooks: pluggy.HookRelay | None = None

    def __init__(self, listeners: Iterable[object] = ()) -> None:
        if not isinstance(listeners, Iterable):
            raise UsageError(f"listeners must be a list of objects, not {listeners!r}.")
        if listeners := list(listeners):
            manager = pluggy.PluginManager("freeride")
            manager.add_hookspecs(ListenerHooks)
            # pluggy calls the last one first.
            for listener in reversed(listeners):
                _register_listener(manager, listener)
            self._hooks = manager.hook

    def emit(self, hook_name: str, **arguments: object) -> None:
        if self._hooks is not None:
            try:
                getattr(self._hooks, hook_name)(**arguments)
            except Exception as error:
                raise wrap_hook_error(error, ListenerHooks, hook_name)  # noqa: B904

    def wrap_steps(self, steps: Steps[Any], data: Data) -> Steps[Any]:
        """Return the generator to run in place of `steps`, which `iterate` returned."""
        return steps


def _register_listener(manager: pluggy.PluginManager, listener: object) -> None:
    """Also refuse the mistakes that pluggy accepts, after which a hook would never be called."""
    if isinstance(listener, type):
        raise UsageError(f"listeners needs an instance of {listener.__name__}, not the class.")
    class_name = type(listener).__name__
    try:
        manager.register(listener)
    except (pluggy.PluginValidationError, ValueError) as error:
        raise PluginError(f"The listener {class_name} is invalid: {error}") from error
    implemented = {caller.name for caller in manager.get_hookcallers(listener) or ()}
    for name in sorted(implemented.difference(_HOOK_NAMES)):
        raise PluginError(
            f"{class_name}.{name} is marked @hookimpl, but a listener's hooks are "
            f"{', '.join(_HOOK_NAMES)}.{suggestion(name, _HOOK_NAMES)}"
        )
    for name in _HOOK_NAMES:
        if name not in implemented and callable(getattr(listener, name, None)):
            raise PluginError(f"{class_name}.{name} lacks the @hookimpl decorator.")
