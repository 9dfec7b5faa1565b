"""What a pool tells of itself: its events, its latest problems and its leases."""
