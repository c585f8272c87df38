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

add_library(tunemul_cuda_support OBJECT support_cuda.c)
target_link_libraries(tunemul_cuda_support PUBLIC tunemul_test_support
                      -Wl,--push-state,--no-as-needed simulated_cublas -Wl,--pop-state)
target_include_directories(tunemul_cuda_support PUBLIC ../unit)
add_dependencies(tunemul_cuda_support tunemul-cuda)

include(../gpu/tests.cmake)
add_device_tests(cuda 600 tunemul_cuda_support)

if(TUNEMUL_SANITIZE)
  set_tests_properties(test_cuda_kernels PROPERTIES DISABLED ON) # it checks only the kernels
endif()
