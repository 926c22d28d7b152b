"""Find the newest versions that work together."""
