"""Serves the monitor for processes that have no web server of their own."""

import argparse
import os
import time
from contextlib import suppress

from .._reporting.switch import named_directory
from ._server import serve


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m anypool.monitor", description=__doc__)
    parser.add_argument(
        "directory",
        metavar="DIRECTORY",
        nargs="?",
        help="where they publish; by default $ANYPOOL_STATS_DIR, or $PROMETHEUS_MULTIPROC_DIR",
    )
    parser.add_argument(
        "--port", metavar="N", type=int, default=0, help="on 127.0.0.1; by default any free one"
    )
    arguments = parser.parse_args()
    if arguments.directory:
        os.environ["ANYPOOL_STATS_DIR"] = arguments.directory
    if not (directory := named_directory()):
        parser.error("give the directory that ANYPOOL_STATS_DIR names in the service's processes")
    try:
        os.scandir(directory).close()
    except OSError as error:
        parser.error(f"cannot read {directory}: {error.strerror}")
    try:
        server = serve(arguments.port)
    except (OSError, ValueError) as error:
        parser.error(getattr(error, "strerror", None) or str(error))
    with server, suppress(KeyboardInterrupt):
        print(f"The monitor of {directory} is at {server.url}  (Ctrl-C stops it)", flush=True)
        while True:
            time.sleep(3600)  # unlike a wait on a lock, Ctrl-C ends this on Windows too


if __name__ == "__main__":
    main()
