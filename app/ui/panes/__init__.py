"""The panes that show the workspace. Those that show a recording are in `views`."""
