/* Portability macros, with which every kernel compiles as OpenCL C, CUDA or HIP without vendor headers.
 *
 * MIN_F32 and MAX_F32 are single instructions. They are only for code in which the sign of a zero has no effect.
 *
 * GROUP_SIZE, the work-group size, is 32, 64 or 128. The items that a work group processes never depend on it.
 *
 * Mesa's rusticl 22.3 crashes or reads wrong values if an array in a kernel's `argument` gets an index that it has not
 * reduced to a constant. Such a kernel starts with a private copy of the argument, which other compilers remove.
 */
#ifdef __OPENCL_C_VERSION__

typedef ulong u64;
typedef long i64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define LOCAL __local
#define LOCAL_ID ((u32)get_local_id(0))
#define GROUP_ID ((u32)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_ADD(address, value) atomic_add(address, value)
#define SQRT(x) sqrt(x)
#define FMA(a, b, c) fma(a, b, c)
#define MIN_F32(a, b) fmin((float)(a), (float)(b))
#define MAX_F32(a, b) fmax((float)(a), (float)(b))
#define ABS_F32(x) fabs(x)
#define CLZ32(x) ((i32)clz((u32)(x)))
#define CLZ64(x) ((i32)clz((u64)(x)))
#define MUL_HIGH64(a, b) mul_hi((u64)(a), (u64)(b))
#define F32_TO_BITS(x) as_uint(x)
#define F32_FROM_BITS(x) as_float((u32)(x))
#if defined(cl_khr_fp64) && !defined(EMULATE_FP64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define NATIVE_FP64
#define SQRT_F64(x) sqrt(x)
#define F64_TO_BITS(x) as_ulong(x)
#define F64_FROM_BITS(x) as_double((u64)(x))
#endif

#else

typedef unsigned long long u64;
typedef long long i64;
#define GLOBAL
#define LOCAL
#define NATIVE_FP64
#define SHARED __attribute__((shared))
#define INLINE static inline __attribute__((device, always_inline))

#ifdef __NVCC__
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE)
#define LOCAL_ID threadIdx.x
#define GROUP_ID blockIdx.x
#define BARRIER() __syncthreads()
#define ATOMIC_ADD(address, value) atomicAdd(address, value)
#define SQRT(x) sqrtf(x)
#define FMA(a, b, c) fmaf(a, b, c)
#define MIN_F32(a, b) fminf(a, b)
#define MAX_F32(a, b) fmaxf(a, b)
#define ABS_F32(x) fabsf(x)
#define SQRT_F64(x) sqrt(x)
#define CLZ32(x) __clz(x)
#define CLZ64(x) __clzll(x)
#define F32_TO_BITS(x) __float_as_uint(x)
#define F32_FROM_BITS(x) __uint_as_float(x)
#define F64_TO_BITS(x) ((u64)__double_as_longlong(x))
#define F64_FROM_BITS(x) __longlong_as_double((i64)(x))
#else
#define SQRT(x) __builtin_sqrtf(x)
#define FMA(a, b, c) __builtin_fmaf(a, b, c)
#define MIN_F32(a, b) __builtin_fminf(a, b)
#define MAX_F32(a, b) __builtin_fmaxf(a, b)
#define ABS_F32(x) __builtin_fabsf(x)
#define SQRT_F64(x) __builtin_sqrt(x)
#define CLZ32(x) __builtin_clz(x)
#define CLZ64(x) __builtin_clzll(x)
#define F32_TO_BITS(x) __builtin_bit_cast(u32, x)
#define F32_FROM_BITS(x) __builtin_bit_cast(float, (u32)(x))
#define F64_TO_BITS(x) __builtin_bit_cast(u64, x)
#define F64_FROM_BITS(x) __builtin_bit_cast(double, (u64)(x))
#ifdef __HIP__
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(GROUP_SIZE, GROUP_SIZE))) void
#define LOCAL_ID __builtin_amdgcn_workitem_id_x()
#define GROUP_ID __builtin_amdgcn_workgroup_id_x()
#define BARRIER()                                                                                            \
    do {                                                                                                     \
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");                                               \
        __builtin_amdgcn_s_barrier();                                                                        \
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");                                               \
    } while (0)
#define ATOMIC_ADD(address, value)                                                                           \
    __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#else
#define KERNEL extern "C" __attribute__((global, launch_bounds(GROUP_SIZE))) void
#define LOCAL_ID ((u32)__nvvm_read_ptx_sreg_tid_x())
#define GROUP_ID ((u32)__nvvm_read_ptx_sreg_ctaid_x())
#define BARRIER() __syncthreads()
#define ATOMIC_ADD(address, value) ((u32)__nvvm_atom_add_gen_i((int *)(address), (int)(value)))
#endif
#endif

#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int i32;

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL_BY_8 _Pragma("unroll 8")
