"""A program for anypool.process to run. Each line of its input is Python, which it executes."""

import os  # noqa: F401 (for those lines)
import sys
import time  # noqa: F401


def say(data):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
print("tool is ready for work")
for line in sys.stdin.buffer:
    exec(line)
