// Contexts on a real OpenCL driver, whose calls a test may intercept.
#pragma once

#include "devices/opencl/library.h"
#include "support_strategies.h"

// The type that meets every kernel. Each program takes PoCL seconds to compile, so all tests use
// it.
enum { USUAL_TYPE = TUNEMUL_Q4_K };

// The driver's own functions, set by load_driver.
extern tm_opencl_functions real_cl;

// The loader reads its setting once, so a program has one driver: an .icd file or a library. NULL
// stands for $TUNEMUL_TEST_ICD, else PoCL. Undoes any interception, and turns our cache off.
void load_driver(const char *driver);

// With only this backend. The warnings that it logs are counted, and the last is kept.
tunemul_context *open_opencl(void);
extern int warnings;
extern char last_warning[1024];

// Of a method such as "sgemm", with streamed weights.
const tm_strategy *opencl_strategy(const tunemul_context *context, const char *method);

// Checks a matmul on one strategy, with streamed and with resident weights.
void check_both_ways(const tm_strategy *strategy, tunemul_product layout);

// Has the device answer one question with a number, or with a text.
void pretend_number(cl_device_info what, uint64_t number);
void pretend_text(cl_device_info what, const char *text);

// Puts a plain kernel in the place of CLBlast's GEMMs. Its HGEMM rounds each product and each sum
// to half precision, so it runs without cl_khr_fp16, which neither Debian's PoCL nor Oclgrind has.
void use_plain_gemms(void);
void use_real_gemms(void);
