# ggml as in llama.cpp's archives for Windows, with one CPU library for AVX2, and its tests.
cmake_minimum_required(VERSION 3.18)
project(windows_host C CXX)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(BUILD_SHARED_LIBS ON)
foreach(part BACKEND_DL AVX AVX2 F16C FMA)
  set(GGML_${part} ON CACHE BOOL "")
endforeach()
foreach(part NATIVE OPENMP ALL_WARNINGS CCACHE)
  set(GGML_${part} OFF CACHE BOOL "")
endforeach()
add_compile_options(-O1 -w)
add_subdirectory(${LLAMA_SOURCE}/ggml ggml)
# MinGW-w64 10 lacks the declarations for throttling a thread, which Windows 7 did not have.
target_compile_definitions(ggml-cpu PRIVATE $<$<COMPILE_LANGUAGE:C>:_WIN32_WINNT=0x0601>)

add_executable(test-backend-ops ${LLAMA_SOURCE}/tests/test-backend-ops.cpp)
target_compile_options(test-backend-ops PRIVATE -O0 -Wa,-mbig-obj)
target_compile_features(test-backend-ops PRIVATE cxx_std_17)
target_link_libraries(test-backend-ops PRIVATE ggml)

foreach(name libstdc++-6.dll libgcc_s_seh-1.dll libwinpthread-1.dll)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name} OUTPUT_VARIABLE path
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(COPY ${path} DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
