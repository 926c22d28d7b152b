"""`--confirm`: the only place where audited code runs."""
