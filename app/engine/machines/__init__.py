"""What the compiler and the simulators know of a machine, and the files that describe one."""
