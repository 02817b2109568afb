"""The Array API's `special` extension, which SciPy looks for here."""

from polyad.scipy.special import *  # noqa: F403
from polyad.scipy.special import __all__ as __all__
