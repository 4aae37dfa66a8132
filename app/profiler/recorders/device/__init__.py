"""Turns the commands that ran on an OpenCL device into lanes and totals, whoever sent them."""
