"""Starts the command line, in the private environment if this one lacks the libraries that we need."""

import os
import sys

from reducer.errors import CannotJudge
from reducer.runtime import installation


def main() -> None:
    """Runs the program."""
    if not installation.is_adequate():
        try:
            command, variables = installation.private_command("-m", "reducer", *sys.argv[1:])
        except CannotJudge as error:
            print(f"cannot go on: {error}", file=sys.stderr)
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            sys.exit(130)
        os.execve(command[0], command, variables)
    from reducer.cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
