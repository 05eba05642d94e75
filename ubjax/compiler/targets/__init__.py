"""The ways to run a `Program`. Each module defines one `Kernel`."""
