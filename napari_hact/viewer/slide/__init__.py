"""Finding your way on a slide: the minimap, the magnification, and a figure of the view."""
