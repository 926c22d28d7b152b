"""The errors that a user can act on."""


class PackagingToolError(Exception):
    """The job could not be done. The message names the file or key, and the cause."""


class InputError(PackagingToolError):
    """A path, wheel or library cannot be read."""


class ConfigError(PackagingToolError):
    """A setting, a baseline or a command-line value is wrong."""


class BuildError(PackagingToolError):
    """A toolchain is missing, or a build step failed."""
