"""The release. The package's metadata is built from this, and reading it back from there would slow the first call."""

VERSION = "0.1.0"
