"""What the compiled kernels share: their cache, SIMD values and reusable memory."""
