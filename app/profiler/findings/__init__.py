"""Says why a pipeline is slow, and how far it is from the machine's limits.

Each file in `cpu/`, `halide/`, `gpu/` and `npu/` is a rule: a name, `RULE`, and a function,
`find`, from its folder's kind of run to `FindingDraft`s. A target runs the rules for its kind.
"""
