"""The IDE's state without Qt: documents, runs, selection."""
