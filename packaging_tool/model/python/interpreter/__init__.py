"""Follows Python source as far as it tells, and records what it does to the loader."""
