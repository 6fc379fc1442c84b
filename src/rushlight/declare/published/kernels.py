"""The rows of the kernel table, for rules to call: `kernels.scan_sum(out, input, dim)`."""
