"""What every layer may use: errors, source spans, files and child processes."""
