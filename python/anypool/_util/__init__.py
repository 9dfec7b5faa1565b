"""Tools that know nothing of pools. Any part of the package may use them."""
