"""What processes the inputs give rise to, and what the loader does in each."""
