"""A program as an object file and a C header, which need neither Python nor polyad.

The program goes through the same passes and the same emitter as under `jit`. What differs is round it.

| Module | Its job |
| --- | --- |
| `interface` | What the C function takes and gives |
| `targets` | The machine that `triple` and `cpu` name, and whether this one can stand for it |
| `standalone` | The parts of the run time that need a process of ours, made again without: memory, threads and keys |
| `entry` | The three functions of the header |
| `linking` | Joining those, the program and the run time that it reaches into one module |
| `header` | The header |
| `manifest` | What the object says of itself, for `loading` |
| `writing` | All of it, in order |
"""
