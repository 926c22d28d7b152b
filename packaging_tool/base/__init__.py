"""What every layer needs: errors, findings, limits, tracing and files."""
