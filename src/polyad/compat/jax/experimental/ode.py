"""`jax.experimental.ode`."""

from polyad.ode import odeint

__all__ = ["odeint"]
