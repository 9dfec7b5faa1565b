"""The Python side of a global cap: `GlobalCap`, and the way to a Valkey or Redis server."""
