"""Wheels, folders and loose files as one kind of thing, and which of them go together."""
