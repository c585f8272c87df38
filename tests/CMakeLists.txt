pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka>=1.1.5)

include(support.cmake)
target_link_libraries(tunemul_test_support PUBLIC PkgConfig::cmocka)

# Each unit/test_*.c is one program. It takes a pattern, such as "*packed*", to run fewer tests.
file(GLOB test_sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tunemul_test_support tunemul_internal)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
  # Some tests have more threads than the machine has cores, where spinning would take minutes.
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT OMP_WAIT_POLICY=passive)
endforeach()
set_tests_properties(test_kernels PROPERTIES COST 1000) # the longest starts first

add_subdirectory(fuzz)

find_path(simde_folder simde/x86/avx512.h)
if(simde_folder AND avx2 IN_LIST instruction_sets)
  add_subdirectory(emulated EXCLUDE_FROM_ALL)
endif()

if(TUNEMUL_HAS_OPENCL)
  add_subdirectory(opencl)
endif()
if(TUNEMUL_HAS_CUDA)
  add_subdirectory(cuda)
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)
