# Kernels are written once over a vector layer, and compiled once for each instruction set. Only they
# get instruction-set flags, so one binary runs on any CPU of its family.

option(TUNEMUL_ROLLED "Leave the kernels rolled up: slow, but soon compiled" OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(instruction_sets avx2 avx512 avx512vnni avx512bf16)
  include(CheckCCompilerFlag)
  check_c_compiler_flag(-mavxvnni TUNEMUL_HAS_AVXVNNI) # from gcc 11 and clang 12
  if(TUNEMUL_HAS_AVXVNNI)
    list(APPEND instruction_sets avxvnni)
    target_compile_definitions(tunemul_core PRIVATE TM_HAS_AVXVNNI)
  endif()
  check_c_compiler_flag(-mamx-bf16 TUNEMUL_HAS_AMX) # likewise
  if(TUNEMUL_HAS_AMX AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    list(APPEND instruction_sets amx)
    target_compile_definitions(tunemul_core PRIVATE TM_HAS_AMX)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(instruction_sets dotprod i8mm)
endif()

# Each set's vector bits, the bits of the sums that its multiplies give, and its kernels' folders.
set(avx2_kernels 256 16 dots columns sums16 readers floats)
set(avxvnni_kernels 256 32 dots sums32 readers)
set(avx512_kernels 512 16 dots sums16 readers floats)
set(avx512vnni_kernels 512 32 dots sums32 readers)
set(avx512bf16_kernels 512 32 floats pairs)
set(amx_kernels 512 32 matrices pairs)
set(dotprod_kernels 256 32 dots sums32 readers floats)
set(i8mm_kernels 256 32 sums32 readers)

set(avx2_flags -mavx2 -mfma -mf16c)
set(avxvnni_flags ${avx2_flags} -mavxvnni)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(avx512vnni_flags ${avx512_flags} -mavx512vnni)
set(avx512bf16_flags ${avx512vnni_flags} -mavx512bf16)
set(amx_flags ${avx512bf16_flags} -mamx-tile -mamx-bf16)
set(dotprod_flags -march=armv8.2-a+dotprod)
set(i8mm_flags -march=armv8.2-a+dotprod+i8mm)

# GCC otherwise hoists the Arm kernels' loads until they spill, and copies sums between registers. The
# last flag helps the tiles of K types alone; bench/estimate_cycles.py shows what each is worth.
if(dotprod IN_LIST instruction_sets AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  foreach(set ${instruction_sets})
    list(APPEND ${set}_flags -fno-schedule-insns -fno-tree-coalesce-vars)
  endforeach()
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/kernels/matmul/sums32/tile_groups.c
                              PROPERTIES COMPILE_OPTIONS -fno-tree-ter)
endif()

# A type's file is compiled once for its decoder and, if it has a reader, again for each set.
file(GLOB type_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/types/*.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/types/list.h)
foreach(source ${type_sources})
  file(STRINGS ${source} reader REGEX "^TM_READER\\(")
  if(reader)
    list(APPEND reader_sources ${source})
  endif()
endforeach()

# Defines the object library `name` of one set's kernels. Attention's go with the float ones,
# unless those multiply pairs of bf16.
function(add_kernels name set)
  set(folders ${${set}_kernels})
  list(POP_FRONT folders vector_bits sum_bits)
  list(TRANSFORM folders PREPEND ${PROJECT_SOURCE_DIR}/src/kernels/matmul/)
  set(lane_values 1)
  if("pairs" IN_LIST ${set}_kernels)
    set(lane_values 2)
  elseif("floats" IN_LIST ${set}_kernels)
    list(APPEND folders ${PROJECT_SOURCE_DIR}/src/kernels/attention
         ${PROJECT_SOURCE_DIR}/src/kernels/elementwise)
  endif()
  tunemul_sources_in(sources ${PROJECT_SOURCE_DIR}/src/kernels/matmul ${folders})
  if("columns" IN_LIST ${set}_kernels)
    list(FILTER sources EXCLUDE REGEX "/dots/groups_32\\.c$") # it has the same types
  endif()
  add_library(${name} OBJECT ${sources})
  if("readers" IN_LIST ${set}_kernels)
    target_sources(${name} PRIVATE ${reader_sources})
    target_compile_definitions(${name} PRIVATE
                               TM_READER_HEADER="kernels/matmul/readers/kernels.h")
  endif()
  if("matrices" IN_LIST ${set}_kernels)
    target_sources(${name} PRIVATE ${reader_sources}
                   ${PROJECT_SOURCE_DIR}/src/kernels/matmul/readers/unpack.c)
    target_compile_definitions(${name} PRIVATE
                               TM_READER_HEADER="kernels/matmul/matrices/readers.h")
  endif()
  if("dots" IN_LIST ${set}_kernels)
    target_compile_definitions(${name} PRIVATE TM_HAS_DOTS)
  endif()
  string(TOUPPER ${set} upper)
  target_compile_definitions(${name} PRIVATE TM_TARGET=${set} TM_TARGET_ISA=TM_ISA_${upper}
                             TM_VECTOR_BITS=${vector_bits} TM_SUM_BITS=${sum_bits}
                             TM_LANE_VALUES=${lane_values})
  target_link_libraries(${name} PRIVATE tunemul_core)
endfunction()

foreach(set ${instruction_sets})
  add_kernels(tunemul_${set} ${set})
  # They are unrolled by hand, so -O3 would only double the time that they take to compile, and -Og
  # cannot inline them.
  target_compile_options(tunemul_${set} PRIVATE ${${set}_flags} -O2)
  # Parsing the intrinsics takes longer than many a kernel. ccache would miss on a precompiled header.
  if(avx2 IN_LIST instruction_sets AND NOT CMAKE_C_COMPILER_LAUNCHER)
    target_precompile_headers(tunemul_${set} PRIVATE <immintrin.h>)
  endif()
  list(APPEND kernel_objects $<TARGET_OBJECTS:tunemul_${set}>)
  if(TUNEMUL_SANITIZE OR TUNEMUL_ROLLED)
    # Unrolled, the checked kernels take minutes to compile.
    target_compile_definitions(tunemul_${set} PRIVATE TM_ROLLED)
    target_compile_options(tunemul_${set} PRIVATE -O1)
  endif()
endforeach()
