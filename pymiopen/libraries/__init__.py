"""Finding, loading and checking the native libraries: MIOpen, HIP, the CUDA driver, cuDNN, cuBLAS and NVRTC."""
