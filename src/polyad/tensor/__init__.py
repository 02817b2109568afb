"""Index notation: scalar expressions, the tensors that they define, and the loop nests that compute those."""
