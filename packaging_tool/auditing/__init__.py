"""From paths to findings, with the user's settings, ignores and baselines."""
