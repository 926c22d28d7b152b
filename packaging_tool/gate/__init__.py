"""What makes the audit a gate: settings, ignores and baselines."""
