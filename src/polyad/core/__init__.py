"""What every other layer speaks of: types, values, primitives, traces and programs."""
