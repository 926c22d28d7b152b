"""Run a command under glibc's loader log, and model the processes that it records."""
