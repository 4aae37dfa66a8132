"""The definitions of Funcs."""
