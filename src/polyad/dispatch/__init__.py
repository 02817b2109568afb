"""From a call to the code that serves it. It knows back ends only by their protocol."""
