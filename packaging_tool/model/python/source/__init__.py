"""The inputs' Python modules: where they are, what they mention, and their syntax trees."""
