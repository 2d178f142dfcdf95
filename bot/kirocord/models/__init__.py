"""Pure functions of a catalog, such as aliases and visibility, and of the models' history."""
