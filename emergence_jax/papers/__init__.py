"""The measurements and figures that belong to one paper alone."""
