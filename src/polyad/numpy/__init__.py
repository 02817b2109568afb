"""NumPy's interface, on arrays that can be traced."""

from polyad.numpy import linalg, methods  # noqa: F401
from polyad.numpy.creation import *  # noqa: F403
from polyad.numpy.cumulative import *  # noqa: F403
from polyad.numpy.einstein import *  # noqa: F403
from polyad.numpy.elementwise import *  # noqa: F403
from polyad.numpy.indexing import *  # noqa: F403
from polyad.numpy.joining import *  # noqa: F403
from polyad.numpy.logic import *  # noqa: F403
from polyad.numpy.maths import *  # noqa: F403
from polyad.numpy.matrices import *  # noqa: F403
from polyad.numpy.padding import *  # noqa: F403
from polyad.numpy.products import *  # noqa: F403
from polyad.numpy.reductions import *  # noqa: F403
from polyad.numpy.scalar_types import *  # noqa: F403
from polyad.numpy.shapes import *  # noqa: F403
from polyad.numpy.sorting import *  # noqa: F403
from polyad.numpy.statistics import *  # noqa: F403
from polyad.numpy.updates import *  # noqa: F403
