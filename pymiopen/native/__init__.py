"""libMIOpen and HIP as Python objects, one to one with the C API."""
