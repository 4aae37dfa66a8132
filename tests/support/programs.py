"""Reads what a profile says of the whole program."""


def parts_of(program):
    return {part.name: part for part in program.parts}


def program_findings(recordings):
    found = (finding for recording in recordings for finding in recording.findings)
    return {finding.rule: finding for finding in found if finding.cause == "program"}
