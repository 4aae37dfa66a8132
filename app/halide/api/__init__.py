"""The classes that scripts hold and that make each other: Func, Stage, ImageParam and Pipeline."""
