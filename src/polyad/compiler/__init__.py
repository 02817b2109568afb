"""From a program to loop nests over buffers. It knows nothing of a target but the width of its vectors."""
