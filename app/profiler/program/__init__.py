"""The program's own run, from start to end: where its time went, on which thread."""
