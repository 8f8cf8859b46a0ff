/* bcryptprimitives.dll, which Rust's standard library imports and Wine 8.0 lacks. */

unsigned char SystemFunction036(void *, unsigned);

__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long length) {
    return SystemFunction036(buffer, (unsigned)length);
}
