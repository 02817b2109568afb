"""Taylor mode: many derivatives along a curve at once, at a cost that is polynomial in their number."""
