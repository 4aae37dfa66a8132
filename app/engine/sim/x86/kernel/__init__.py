"""The timing model, compiled by numba. It allocates nothing and keeps all its state in records."""
