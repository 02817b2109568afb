"""Running one program in several processes, which may be on several machines."""

from polyad.core.ranks import Job, World
from polyad.diagnostics.tracebacks import boundary

__all__ = ["initialize", "is_initialized"]


@boundary
def initialize() -> None:
    """Join the job that `mpiexec` started, so that `pmap` spans its ranks. Without one, there is a single rank.

    From here on, an exception that nothing catches ends the whole job.
    """
    Job.world = Job.world or World()


@boundary
def is_initialized() -> bool:
    """Whether `initialize` has been called."""
    return Job.world is not None
