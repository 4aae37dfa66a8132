"""Reads the recording of a run on an OpenCL device."""


def lane(recording, name):
    return next(lane for lane in recording.lanes if lane.name == name)


def kinds(recording, name):
    return [recording.kinds[kind] for kind in lane(recording, name).kinds]


def text_of(recording, site):
    span = recording.sites[site].span
    return recording.sources[span.file].split("\n")[span.line - 1]


def spent(recording):
    """Counts and bytes."""
    return {row[0]: (row[1], row[3]) for row in recording.tables[0].rows}


def launches(recording):
    return {kernel.name: kernel.launches for kernel in recording.kernels}
