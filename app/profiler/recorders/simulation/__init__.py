"""The recorder of the x86 simulator."""
