"""The process that runs scripts, its client and their messages."""
