"""A build tree's link commands: which archive or target brought what."""
