"""What the timing kernel and its driver share: the machine, instruction forms and data layouts."""
