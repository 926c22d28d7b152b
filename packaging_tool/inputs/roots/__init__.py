"""Other systems: a root folder, or a saved image. Nothing in one is run, or leads out of it."""
