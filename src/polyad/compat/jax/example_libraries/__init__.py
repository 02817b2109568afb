"""Small libraries of optimisers and layers, which numpyro and many older programs are written on."""
