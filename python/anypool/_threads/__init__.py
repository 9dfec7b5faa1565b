"""The host for threads: `Pool`, `KeyedPool` and `ItemPool`."""
