"""What only NVIDIA's libraries tell: the device's counters, and what its assembler made."""
