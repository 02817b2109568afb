"""How other libraries' functions come to work on an `Array`.

NumPy offers each call to its arguments. If none is traced, we hand the call back with views of their contents.
Otherwise the function of the same name in `polyad.numpy` takes its place. It is looked up on each call, so there
is no list to keep.
"""
