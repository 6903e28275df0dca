"""Times `foretrail stats` beside GoAccess on a million-line log: python -m benchmarks.log_reading DATA_FOLDER"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def write_log(source: Path, target: Path, copies: int) -> None:
    """Each copy of the shop's log gets its own year and its own addresses."""
    original = b"\n" + gzip.decompress(source.read_bytes())
    with target.open("wb") as log:
        for copy in range(copies):
            shifted = original.replace(b"/2017:", b"/%d:" % (2018 - copies + copy))
            log.write(shifted.replace(b"\n198.18.", b"\n10.%d." % copy)[1:])


def timed(*command: str | Path) -> tuple[float, bytes]:
    """The median of three runs."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        output = subprocess.run(command, check=True, capture_output=True).stdout
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[1], output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "access.log")
        write_log(arguments.data / "logs" / "shop.log.gz", log, arguments.copies)
        ours, output = timed(Path(sys.executable).with_name("foretrail"), "stats", log, "--json")
        theirs, _ = timed("goaccess", log, "--log-format=COMBINED", "--no-progress", "-o", Path(folder, "out.json"))
    lines = json.loads(output)["lines"]
    print(f"{lines:,} lines: Foretrail {ours:.2f} s, GoAccess {theirs:.2f} s, {theirs / ours:.1f}x its rate")


if __name__ == "__main__":
    main()
