rules:
  unpinned-uses:
    config:
      # The examples name releases, which readers can keep up to date.
      policies:
        "*": ref-pin
