"""What compiled programs call. It is compiled once, apart from them, and needs only the C library and its threads.

This is all that a kernel knows of the world:

| Names | What they do | Defined in |
| --- | --- | --- |
| The status | Says how a call went, and holds the two ways back to whoever made it | `status` |
| `memory.reserve`, `grow`, `release`, `live`, `optional`, `discard` | Allocate | `memory` |
| `pool.run`, `threads` | Run chunks on threads, and count those | `pool` |
| `product.TYPE`, `sort.DTYPE` | Multiply matrices, and sort rows | `matrix_products`, `sorting` |
| `fourier.KIND.TYPE` | Transforms along one axis | `fourier` |
| `elimination.KIND.TYPE`, `svd.TYPE` | Factor matrices that are not large | `elimination`, `small_svd` |
| `nans.findBITS`, `keys.take` | Search for a NaN, and give a fresh random key | `nan_search`, `fresh_keys` |
| `maths.FUNCTION.TYPE` | Elementary functions | `../maths` |
| `libm.NAME` | C's functions of complex numbers, in each system's calling convention | `system` |
| `blas.NAME`, `lapack.NAME`, `special.NAME` | Other people's routines | SciPy |

Each module here has a `definition`, which is LLVM text. `python.libraries` loads those into this process, and
`export.linking` puts them into an object file.
"""
