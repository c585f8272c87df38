add_library(tunemul_opencl_support OBJECT support_opencl.c support_gemm.c)
target_link_libraries(tunemul_opencl_support PUBLIC tunemul_test_support)
target_include_directories(tunemul_opencl_support PUBLIC ../unit)
target_compile_definitions(tunemul_opencl_support PRIVATE POCL_CACHE="${PROJECT_BINARY_DIR}/pocl")

function(add_opencl_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tunemul_opencl_support tunemul_test_support tunemul_internal)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800 ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

# The CPU's harness, on contexts that harness.c has limited to OpenCL.
foreach(harness kernels layouts)
  add_opencl_test(test_opencl_${harness} ../unit/test_${harness}.c harness.c)
  target_link_options(test_opencl_${harness} PRIVATE LINKER:--wrap=open_context)
endforeach()

file(GLOB opencl_tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${opencl_tests})
  get_filename_component(name ${source} NAME_WE)
  add_opencl_test(${name} ${source})
endforeach()

if(TUNEMUL_SANITIZE)
  set_tests_properties(test_oclgrind PROPERTIES DISABLED ON) # it checks only the kernels
endif()

find_file(OCLGRIND_DRIVER liboclgrind-rt-icd.so PATHS /usr /usr/local
          PATH_SUFFIXES lib lib64 lib/oclgrind lib64/oclgrind)
target_compile_definitions(test_oclgrind PRIVATE OCLGRIND_DRIVER="${OCLGRIND_DRIVER}")

# It starts first, and the others find what it has compiled in PoCL's cache.
set_tests_properties(test_opencl_kernels PROPERTIES COST 100)
set_tests_properties(test_opencl_layouts test_opencl_products test_opencl_faults test_opencl_signals
                     PROPERTIES DEPENDS test_opencl_kernels)
