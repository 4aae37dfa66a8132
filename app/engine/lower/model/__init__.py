"""Binds shapes and inlines Funcs, which gives the model that loop nests are built from."""
