# The OpenCL backend needs only headers to build: both libraries are loaded at run time.
option(TUNEMUL_OPENCL "Build the OpenCL backend if the headers of OpenCL and CLBlast are there" ON)

include(CheckIncludeFile)
if(NOT TUNEMUL_OPENCL OR NOT TUNEMUL_HAS_OPENCL)
  unset(TUNEMUL_HAS_OPENCL CACHE) # they may have been installed since the last look
endif()
if(TUNEMUL_OPENCL)
  check_include_file(clblast_c.h TUNEMUL_HAS_OPENCL -DCL_TARGET_OPENCL_VERSION=120)
endif()

set(opencl_folder ${PROJECT_SOURCE_DIR}/src/devices/opencl)
tunemul_sources_in(gpu_sources src/devices/gpu)
if(TUNEMUL_HAS_OPENCL)
  tunemul_sources_in(opencl_sources src/devices/opencl)
  list(REMOVE_ITEM opencl_sources ${opencl_folder}/absent.c)
  file(GLOB_RECURSE opencl_kernels CONFIGURE_DEPENDS ${opencl_folder}/kernels/*.cl)
  set(embedded ${PROJECT_BINARY_DIR}/opencl_sources.c)
  add_custom_command(OUTPUT ${embedded} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DFOLDER=${opencl_folder}/kernels -DOUTPUT=${embedded}
                             -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                     DEPENDS ${opencl_kernels} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake)
  list(APPEND opencl_sources ${embedded})
else()
  set(opencl_sources ${opencl_folder}/absent.c ${opencl_folder}/choice.c)
endif()
target_sources(tunemul_core PRIVATE ${gpu_sources} ${opencl_sources})

if(TUNEMUL_TESTS AND TUNEMUL_HAS_OPENCL)
  add_executable(bench_opencl bench/opencl.c)
  target_link_libraries(bench_opencl PRIVATE tunemul_internal)
endif()
