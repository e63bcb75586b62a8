# The kernels, compiled with the flags that setup.py gives this name.
include "primitives.pxi"
include "kernels.pxi"
