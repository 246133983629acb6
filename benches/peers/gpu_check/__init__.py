"""Checks and times the GPU backends from prebuilt binaries. benches/gpu-check runs this."""
