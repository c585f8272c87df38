# A small host, on as plain a ggml as there is, since that is soon compiled.
set(GGML_NATIVE OFF CACHE BOOL "")
foreach(part OPENMP CPU_REPACK CCACHE ALL_WARNINGS AVX AVX2 BMI2 F16C FMA SSE42)
  set(GGML_${part} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${GGML_SOURCE} ggml)

add_executable(multiply multiply.cc)
target_link_libraries(multiply PRIVATE ggml)
