"""What a package's Python source loads, in which order and mode."""
