# The kernels' tests with every x86 instruction set emulated by SIMDe. scripts/variants.sh builds and
# runs them. They link no native kernel, so none can run by mistake.
include_directories(BEFORE .)
add_compile_definitions(TM_EMULATED TM_ROLLED SIMDE_NO_INLINE)
add_compile_options(-O1 -Wno-psabi)

# Parsing SIMDe takes longer than most kernels, so it is done once, with no set's definitions.
add_library(emulated_cpu OBJECT cpu.c)
target_link_libraries(emulated_cpu PRIVATE tunemul_core)
target_link_options(emulated_cpu INTERFACE LINKER:--wrap=tm_cpu_has_extension)
target_precompile_headers(emulated_cpu PRIVATE immintrin.h)

foreach(set ${instruction_sets})
  add_kernels(emulated_${set} ${set})
  target_precompile_headers(emulated_${set} REUSE_FROM emulated_cpu)
  list(APPEND emulated_kernels emulated_${set})
endforeach()

add_library(amx_model OBJECT amx_model.c)
target_link_libraries(amx_model PRIVATE tunemul_core)
target_compile_options(amx_model PRIVATE -O3)

add_custom_target(emulated_tests)
foreach(source ../unit/test_kernels.c ../unit/test_attention.c ../unit/test_op_kernels.c
        test_amx.c)
  get_filename_component(name ${source} NAME_WE)
  add_executable(emulated_${name} ${source} ${PROJECT_SOURCE_DIR}/src/base/openmp.c)
  target_link_libraries(emulated_${name} PRIVATE tunemul_test_support tunemul_core
                        emulated_cpu amx_model ${emulated_kernels})
  add_dependencies(emulated_tests emulated_${name})
  set_target_properties(emulated_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
