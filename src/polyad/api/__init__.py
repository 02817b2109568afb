"""The transformations as users call them: on trees of arrays, with errors in their terms."""
