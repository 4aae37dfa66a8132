"""Chrome Trace Event JSON: `export` writes it, and `reader` reads what other tools write."""
