"""Changes a schedule in the user's source: fix trials, the directive menu and whole schedules."""
