"""The primitives as users call them, with the signatures of `jax.lax`."""

from polyad.lax.bits import *  # noqa: F403
from polyad.lax.control import *  # noqa: F403
from polyad.lax.conversion import *  # noqa: F403
from polyad.lax.cumulative import *  # noqa: F403
from polyad.lax.elementwise import *  # noqa: F403
from polyad.lax.feeds import *  # noqa: F403
from polyad.lax.gathering import *  # noqa: F403
from polyad.lax.general_reduce import *  # noqa: F403
from polyad.lax.products import *  # noqa: F403
from polyad.lax.random_bits import *  # noqa: F403
from polyad.lax.reductions import *  # noqa: F403
from polyad.lax.shapes import *  # noqa: F403
from polyad.lax.slicing import *  # noqa: F403
from polyad.lax.solvers import *  # noqa: F403
from polyad.lax.sorting import *  # noqa: F403
from polyad.lax.special import *  # noqa: F403
