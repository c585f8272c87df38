enable_language(CXX)

# The simulator's two libraries have the real ones' names, so a program that links them, or has
# their folder in LD_LIBRARY_PATH, loads them in the real ones' place.
add_library(simulated_cuda SHARED simulator/driver.c simulator/memory.c simulator/streams.c
            simulator/warps.c simulator/kernels.cpp)
add_library(simulated_cublas SHARED simulator/cublas.c)
target_link_libraries(simulated_cuda PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(simulated_cublas PUBLIC simulated_cuda)
target_include_directories(simulated_cuda PUBLIC ../../include ../../src)
target_include_directories(simulated_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
# It checks every access itself, and AddressSanitizer cannot follow it from one stack to the next.
# Optimizing further would take longer than it saves.
target_compile_options(simulated_cuda PRIVATE -O1 -fno-sanitize=all)
target_compile_options(simulated_cublas PRIVATE -fopenmp-simd -fno-sanitize=all)
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_STANDARD 17)
set_target_properties(simulated_cublas PROPERTIES OUTPUT_NAME cublas
                      SOVERSION ${CUDAToolkit_VERSION_MAJOR})
set_target_properties(simulated_cuda simulated_cublas PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(simulated_cuda PRIVATE -fno-sanitize=all LINKER:-Bsymbolic-functions)
target_link_options(simulated_cublas PRIVATE -fno-sanitize=all)

function(add_cuda_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tunemul_test_support tunemul_internal
                        -Wl,--push-state,--no-as-needed simulated_cublas -Wl,--pop-state)
  target_include_directories(${name} PRIVATE ../unit)
  add_dependencies(${name} tunemul-cuda)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

# The CPU's harness, on contexts that harness.c has limited to CUDA.
foreach(harness kernels layouts)
  add_cuda_test(test_cuda_${harness} ../unit/test_${harness}.c harness.c)
  target_link_options(test_cuda_${harness} PRIVATE LINKER:--wrap=open_context)
endforeach()

if(TUNEMUL_SANITIZE)
  set_tests_properties(test_cuda_kernels PROPERTIES DISABLED ON) # it checks only the kernels
endif()

file(GLOB cuda_tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${cuda_tests})
  get_filename_component(name ${source} NAME_WE)
  add_cuda_test(${name} ${source} support_cuda.c)
endforeach()
