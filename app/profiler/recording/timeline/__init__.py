"""An index over the blocks of a `Recording`, so that drawing costs what the screen shows."""
