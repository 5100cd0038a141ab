"""`tracelint server`."""

import click

from tracelint.cli.commands import CLEAN

# The protocol's status for an exit that no shutdown request came before.
_NOT_SHUT_DOWN = 1


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def server() -> int:
    """Run the language server on standard input and output, for an editor."""
    from tracelint.server.features import serve

    return CLEAN if serve() else _NOT_SHUT_DOWN
