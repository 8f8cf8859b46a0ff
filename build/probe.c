/* One kernel for each operation whose rounding the build checks in the compiler's output. */

KERNEL probe_root(GLOBAL float *values) { values[0] = SQRT(values[1]); }
KERNEL probe_quotient(GLOBAL float *values) { values[0] = values[1] / values[2]; }
KERNEL probe_product_sum(GLOBAL float *values) { values[0] = values[1] * values[2] + values[3]; }
