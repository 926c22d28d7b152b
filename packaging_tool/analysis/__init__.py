"""The questions that rules share, and what a rule is given and returns."""
