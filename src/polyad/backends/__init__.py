"""Code generation and run time, a package per target."""
