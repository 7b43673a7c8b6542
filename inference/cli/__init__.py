"""The `ppl-models` command. Nothing heavy is imported until a command runs, so that help is instant."""

from .commands import app

__all__ = ["main"]


def main() -> None:
    """Run the command line."""
    app(prog_name="ppl-models")
