"""The facts of one ELF file."""
