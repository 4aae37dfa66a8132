"""Runs pipelines on OpenCL devices. Importing the package alone loads no OpenCL."""

GPU_FEATURES = frozenset({"opencl", "cuda", "metal", "vulkan", "d3d12compute", "webgpu"})
