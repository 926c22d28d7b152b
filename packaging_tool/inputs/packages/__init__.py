"""Packages that are asked for by name. uv resolves and downloads them."""
