"""The `datafusion-evolve` shell."""

import signal
import sys

from ._native import shell


def main() -> int:
    # The shell handles Ctrl-C itself. Python's handler would raise once more after it returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return shell(["datafusion-evolve", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
