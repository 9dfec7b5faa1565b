"""What the process holds of the operating system's."""

import sys

if sys.platform == "win32":
    from footprint_windows import descriptors, memory, threads, wakeup_descriptors
else:
    from footprint_posix import descriptors, memory, threads, wakeup_descriptors

__all__ = ["descriptors", "footprint", "memory"]


def footprint():
    """Every thread, Python's or not, and every descriptor of the kind that a pool opens."""
    held = {f"thread {thread}" for thread in threads()}
    return held | {f"descriptor {descriptor}" for descriptor in wakeup_descriptors()}
