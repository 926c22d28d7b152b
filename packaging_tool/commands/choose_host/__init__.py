"""Choosing the shared object that hosts a static registration."""
