"""The parameters that the plots share, as numpydoc entries."""

from pqsvm.metrics.glossary import FIGURE

PLOT = f"""{FIGURE}
labels : sequence
    The classes, in the order of the columns, as in `classes_`.
name : str
    What the axis calls the values.
most : int
    The most bars to draw.
ax : matplotlib Axes or None
    Where to draw. None makes a new figure.
"""

AXES = """
matplotlib Axes
    The axes that were drawn on.
"""
