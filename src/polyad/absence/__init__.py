"""Zero times infinity in a derivative.

An element of a tangent or cotangent is *absent* if no path joins it to the result: `where` picked the other side,
nothing read it, its seed was zero, or a constant factor was. Absent times anything is absent. Any other zero is a
number that happens to be 0, and its product with infinity is NaN, since the true derivative is then a limit.

Only a NaN can tell the two apart. So rules multiply plainly, and compiled code runs plainly, until a derivative comes
out as NaN. The program is then interpreted once more, after all other transformations, with a mask beside each tangent.
"""
