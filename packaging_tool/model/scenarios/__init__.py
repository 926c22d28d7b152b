"""Which processes to model: inferred, stated, a program's, or recorded."""
