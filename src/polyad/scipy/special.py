"""Special functions. They live in `polyad.numpy.special`, where SciPy looks for the Array API's extension."""

from polyad.numpy.special import *  # noqa: F403
from polyad.numpy.special import __all__ as __all__
