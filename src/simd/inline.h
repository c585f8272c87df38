// How vector code is inlined and unrolled.
#pragma once

// A build that only checks kernels may leave them rolled up, to compile them sooner.
#if defined(TM_ROLLED)
#define TM_INLINE static inline
#define TM_UNROLL
#else
#define TM_INLINE static inline __attribute__((always_inline))
#if defined(__clang__) // given a count, it unrolls before inlining has made the bounds constant
#define TM_UNROLL _Pragma("clang loop unroll(full)")
#else
#define TM_UNROLL _Pragma("GCC unroll 32")
#endif
#endif
#define TM_KEEP_LOOP _Pragma("GCC unroll 1")
