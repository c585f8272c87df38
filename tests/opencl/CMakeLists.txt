add_library(tunemul_opencl_support OBJECT support_opencl.c support_gemm.c)
target_link_libraries(tunemul_opencl_support PUBLIC tunemul_test_support)
target_include_directories(tunemul_opencl_support PUBLIC ../unit)
target_compile_definitions(tunemul_opencl_support PRIVATE POCL_CACHE="${PROJECT_BINARY_DIR}/pocl")

include(../gpu/tests.cmake)
add_device_tests(opencl 1800 tunemul_opencl_support)

if(TUNEMUL_SANITIZE)
  set_tests_properties(test_oclgrind PROPERTIES DISABLED ON) # it checks only the kernels
endif()

find_file(OCLGRIND_DRIVER liboclgrind-rt-icd.so PATHS /usr /usr/local
          PATH_SUFFIXES lib lib64 lib/oclgrind lib64/oclgrind)
target_compile_definitions(test_oclgrind PRIVATE OCLGRIND_DRIVER="${OCLGRIND_DRIVER}")
if(NOT OCLGRIND_DRIVER)
  message(STATUS "Without Oclgrind, test_oclgrind is left out")
  set_tests_properties(test_oclgrind PROPERTIES DISABLED ON)
endif()

# It starts first, and the others find what it has compiled in PoCL's cache.
set_tests_properties(test_opencl_kernels PROPERTIES COST 100)
set_tests_properties(test_opencl_layouts test_opencl_products test_opencl_faults test_opencl_signals
                     PROPERTIES DEPENDS test_opencl_kernels)
