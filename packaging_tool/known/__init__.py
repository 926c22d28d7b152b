"""What is known of particular libraries, kept as data."""
