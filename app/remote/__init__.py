"""Runs the worker, or a command, on another machine, through the user's own `ssh`.

What goes to a host is pickled, since a host runs the user's program anyway. What comes back is
checked data, since the user's own machine must not have to trust the host.
"""
