"""The compiler and the machines that its code runs on."""
