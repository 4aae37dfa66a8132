"""Generators: classes that build a pipeline from declared inputs, outputs and parameters."""
