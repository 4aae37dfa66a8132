"""Simulates a decoupled accelerator core: in-order units that meet only through flags."""
