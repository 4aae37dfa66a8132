"""The sizes at which tests run the ten example workloads."""

# As small and as awkward as each CPU schedule allows.
WORKLOAD_SIZES = {
    "blur": (67, 35),
    "column_scan": (67, 13),
    "conv_relu": (7, 3),
    "corners": (37, 43),
    "demosaic": (70, 34),
    "equalize": (67, 71),
    "matmul": (67, 13),
    "pyramid": (70, 37),
    "sharpen": (37, 43),
    "tile_metric": (136, 40),
}
