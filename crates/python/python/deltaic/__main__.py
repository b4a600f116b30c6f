"""The `deltaic` command."""

import signal
import sys

from deltaic import _native


def main() -> None:
    """Runs the command with this process's arguments, and exits with its status."""
    # Python's own handler would hold Ctrl-C back until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(["deltaic", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
