"""The base class of all commands with options."""

from collections import Counter

import click


class StrictCommand(click.Command):
    """Rejects a repeated single-valued option, of which click would keep only the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
            for parameter, count in Counter(occurrences).items():
                if count > 1 and _is_single_valued(parameter):
                    flags = "/".join([parameter.opts[-1], *parameter.secondary_opts])
                    raise click.UsageError(f"{flags} takes one value, but is given {count} times.")
        return super().parse_args(ctx, args)


def _is_single_valued(parameter: click.Parameter) -> bool:
    if not isinstance(parameter, click.Option) or parameter.multiple:
        return False
    # Repeating a flag is harmless, unless it has a negative form.
    return not parameter.is_flag or bool(parameter.secondary_opts)
