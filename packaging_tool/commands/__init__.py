"""The commands besides the audit, each with its result type and its text."""
