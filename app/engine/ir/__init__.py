"""Types, expressions and statements."""
