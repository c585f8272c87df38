cmake_minimum_required(VERSION 3.18)
project(tunemul VERSION 0.1.0 LANGUAGES C)

option(TUNEMUL_TESTS "Build the tests, benchmarks and examples" OFF)
option(TUNEMUL_WERROR "Treat warnings as errors" OFF)
option(TUNEMUL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${TUNEMUL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
if(TUNEMUL_SANITIZE)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(dependencies REQUIRED IMPORTED_TARGET hwloc>=2.4 jansson>=2.10)

# Every C file of these folders is built, so a new type or kernel needs no line here.
function(sources_in variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

sources_in(core_sources src/base src/types src/machine src/backends src/backends/blas
           src/backends/cpu src/backends/cpu/generic src/tuner src/api)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  file(GLOB avx2_sources CONFIGURE_DEPENDS src/backends/cpu/x86/avx2*.c)
  file(GLOB avx2_probes CONFIGURE_DEPENDS src/profiler/x86/avx2*.c)
  set_source_files_properties(${avx2_sources} ${avx2_probes}
                              PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  list(APPEND core_sources ${avx2_sources})
endif()

add_library(tunemul_core OBJECT ${core_sources})
target_include_directories(tunemul_core PUBLIC include src)
target_compile_definitions(tunemul_core PRIVATE TUNEMUL_VERSION="${PROJECT_VERSION}")
target_link_libraries(tunemul_core PUBLIC PkgConfig::dependencies OpenMP::OpenMP_C Threads::Threads
                                          ${CMAKE_DL_LIBS} m)

add_library(tunemul SHARED)
target_link_libraries(tunemul PRIVATE tunemul_core)
target_include_directories(tunemul INTERFACE include)
set_target_properties(tunemul PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The core with what only our own programs use: model files, peers and probes.
sources_in(tool_sources src/model src/ggml src/profiler)
add_library(tunemul_internal STATIC ${tool_sources} ${avx2_probes})
target_link_libraries(tunemul_internal PUBLIC tunemul_core)

sources_in(cli_sources cli)
if(cli_sources)
add_executable(tunemul_cli ${cli_sources})
target_link_libraries(tunemul_cli PRIVATE tunemul_internal)
set_target_properties(tunemul_cli PROPERTIES OUTPUT_NAME tunemul)
install(TARGETS tunemul_cli)
endif()

install(TARGETS tunemul)
install(FILES include/tunemul.h TYPE INCLUDE)

if(TUNEMUL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
