"""Packages that are asked for by name: one resolution by uv, and then a list of exact files."""
