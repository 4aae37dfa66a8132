"""Programs that call OpenCL themselves: through PyOpenCL, or from C and C++ under a layer."""
