"""What the scheduling directives do to a stage, and which schedules are mistakes."""
