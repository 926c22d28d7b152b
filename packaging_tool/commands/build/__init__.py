"""Building native targets with ninja."""
