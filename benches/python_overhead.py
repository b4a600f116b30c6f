"""What writing from Python costs beside the command, on the `arrow` job of side_by_side.py.

    python_overhead.py BINARY

Run it with a Python that has pyarrow and deltaic, after side_by_side.py has made its inputs.
"""

import shutil
import statistics
import subprocess
import sys
import time

from side_by_side import INPUTS, TABLE

RUNS = 9
SOURCE = INPUTS / "events.arrows"
WRITE = """
import sys, time, pyarrow, deltaic
start = time.perf_counter()
deltaic.write(sys.argv[1], pyarrow.ipc.open_stream(pyarrow.OSFile(sys.argv[2])))
print(time.perf_counter() - start)
"""


def command() -> float:
    start = time.perf_counter()
    subprocess.check_output([sys.argv[1], "write", TABLE, SOURCE, "--format", "arrow"])
    return time.perf_counter() - start


def python() -> float:
    """Timed after its imports, as side_by_side.py times a peer."""
    return float(subprocess.check_output([sys.executable, "-c", WRITE, TABLE, SOURCE]))


def main() -> None:
    seconds: dict[str, list[float]] = {"command": [], "python": []}
    for _ in range(RUNS):
        for run in (command, python):
            shutil.rmtree(TABLE, ignore_errors=True)
            seconds[run.__name__].append(run())
    for name, taken in seconds.items():
        print(f"{name:8} {statistics.median(taken):.3f} s")


if __name__ == "__main__":
    main()
