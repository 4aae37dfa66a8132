"""Types, variables, expressions and targets."""
