cmake_minimum_required(VERSION 3.18)
project(tunemul VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tuned multiplication by quantized weights, for llama.cpp and from C")
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)

option(TUNEMUL_INSTALL "Build and install all of tunemul, not only what other targets link"
       ${is_top_level})
option(TUNEMUL_PORTABLE "Install only the command and the plug-in, with all that they need" ${WIN32})
option(TUNEMUL_CURL "Read remote models if libcurl is there" ON)
option(TUNEMUL_TESTS "Build the tests, benchmarks and examples" OFF)
option(TUNEMUL_WERROR "Treat warnings as errors" OFF)
option(TUNEMUL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(is_top_level)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  add_compile_options($<$<CONFIG:>:-O2>) # the build type is the parent's, and it may have none
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${TUNEMUL_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
if(WIN32)
  add_compile_options(-Wno-float-conversion) # which MinGW's isfinite sets off
  add_link_options(-static) # so that only Windows' own libraries are needed
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  set(CMAKE_SHARED_MODULE_PREFIX "")
  list(REMOVE_ITEM CMAKE_FIND_LIBRARY_SUFFIXES .dll.a)
endif()
if(TUNEMUL_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Link-time optimization would hide the symbols that cmake/libraries.cmake makes local.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
if(NOT is_top_level OR CMAKE_C_FLAGS MATCHES -flto)
  add_compile_options(-fno-lto)
endif()

# The way from the command to its libraries. GNUInstallDirs would also move a parent's files.
set(installed_libraries ../lib)
if(TUNEMUL_INSTALL)
  if(WIN32) # everything in one folder
    set(CMAKE_INSTALL_BINDIR .)
    set(CMAKE_INSTALL_LIBDIR .)
    set(CMAKE_INSTALL_DATAROOTDIR .)
  endif()
  include(GNUInstallDirs)
  file(RELATIVE_PATH installed_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(tunemul_dependencies REQUIRED IMPORTED_TARGET hwloc>=2.4 jansson>=2.10)

# Every C file of these folders is built, so a new type or kernel needs no line here. For Windows,
# NAME_windows.c takes the place of any NAME.c.
function(tunemul_sources_in variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  if(WIN32)
    set(replaced ${files})
    list(FILTER replaced INCLUDE REGEX "_windows\\.c$")
    list(TRANSFORM replaced REPLACE "_windows\\.c$" .c)
    list(REMOVE_ITEM files "" ${replaced})
  else()
    list(FILTER files EXCLUDE REGEX "_windows\\.c$")
  endif()
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# The core links no OpenMP runtime, since the plug-in runs on its host's threads.
if(WIN32)
  set(system_folder src/base/windows)
else()
  set(system_folder src/base/posix)
endif()
tunemul_sources_in(core_sources src/base ${system_folder} src/types src/machine src/runtime src/backends
                   src/kernels src/kernels/generic src/ops src/devices src/devices/cpu src/devices/blas
                   src/measure src/tune src/api)
list(FILTER core_sources EXCLUDE REGEX "/src/base/openmp\\.c$")
add_library(tunemul_core OBJECT ${core_sources})
target_include_directories(tunemul_core PUBLIC include src)
target_compile_definitions(tunemul_core PRIVATE TUNEMUL_VERSION="${PROJECT_VERSION}")
target_compile_options(tunemul_core PRIVATE -fopenmp-simd)
target_link_libraries(tunemul_core PUBLIC PkgConfig::tunemul_dependencies Threads::Threads
                      ${CMAKE_DL_LIBS} m)
include(cmake/private_dependencies.cmake)
include(cmake/kernels.cmake)
include(cmake/opencl.cmake)
include(cmake/cuda.cmake)

tunemul_sources_in(binding_sources src/ggml)
add_library(tunemul_binding OBJECT ${binding_sources})
target_link_libraries(tunemul_binding PUBLIC tunemul_core)

# What the library has and the plug-in does not.
tunemul_sources_in(tool_sources src/model src/profiler src/profiler/engines src/profiler/format
                   src/profiler/probes src/predict src/predict/outline)
add_library(tunemul_tools OBJECT ${tool_sources} src/search/sketch.c)
target_link_libraries(tunemul_tools PUBLIC tunemul_core)

tunemul_sources_in(graph_sources src/graph src/graph/rules)
add_library(tunemul_graph OBJECT ${graph_sources})
target_link_libraries(tunemul_graph PUBLIC tunemul_core)

# The library with nothing hidden, and the machine's tuning, for our own programs.
tunemul_sources_in(search_sources src/search)
list(FILTER search_sources EXCLUDE REGEX "/sketch\\.c$")
add_library(tunemul_internal STATIC ${kernel_objects} src/base/openmp.c ${search_sources})
target_link_libraries(tunemul_internal PUBLIC tunemul_core tunemul_binding tunemul_graph tunemul_tools
                      OpenMP::OpenMP_C)

tunemul_sources_in(plugin_sources src/host plugin)
add_library(tunemul_plugin OBJECT ${plugin_sources})
target_link_libraries(tunemul_plugin PUBLIC tunemul_core)

function(tunemul_add_plugin name)
  add_library(${name} MODULE ${ARGN} ${kernel_objects} ${private_dependencies})
  target_link_libraries(${name} PRIVATE tunemul_plugin tunemul_graph tunemul_core tunemul_binding)
  # A host that also links libtunemul, of any release, neither gets nor replaces this copy's
  # functions. Windows exports only what is marked.
  if(NOT WIN32)
    target_link_options(${name} PRIVATE LINKER:-z,nodelete,--as-needed
                        LINKER:--version-script=${PROJECT_SOURCE_DIR}/plugin/exports.map)
  endif()
endfunction()
tunemul_add_plugin(ggml-tunemul)

if(NOT WIN32)
  add_library(tunemul-preload MODULE plugin/preload/preload.c plugin/preload/notice.c)
  target_include_directories(tunemul-preload PRIVATE src)
  target_link_libraries(tunemul-preload PRIVATE ${CMAKE_DL_LIBS})
endif()
if(NOT TUNEMUL_PORTABLE)
  include(cmake/libraries.cmake)
endif()

tunemul_sources_in(cli_sources cli cli/commands cli/hosts cli/llama cli/options cli/output cli/output/page)
if(WIN32)
  list(FILTER cli_sources EXCLUDE REGEX "/static_program\\.c$")
endif()
add_executable(tunemul_cli ${cli_sources})
target_include_directories(tunemul_cli PRIVATE .)
target_link_libraries(tunemul_cli PRIVATE tunemul_internal)
set_target_properties(tunemul_cli PROPERTIES OUTPUT_NAME tunemul)
target_compile_definitions(tunemul_cli PRIVATE INSTALLED_LIBRARIES="${installed_libraries}")
if(TUNEMUL_CURL)
  pkg_check_modules(tunemul_curl IMPORTED_TARGET libcurl>=7.85)
endif()
if(TUNEMUL_CURL AND tunemul_curl_FOUND)
  tunemul_sources_in(remote_sources cli/remote)
  target_sources(tunemul_cli PRIVATE ${remote_sources})
  target_compile_definitions(tunemul_cli PRIVATE CLI_HAS_CURL)
  if(TUNEMUL_PORTABLE)
    target_sources(tunemul_cli PRIVATE cli/portable/curl.c)
    target_include_directories(tunemul_cli SYSTEM PRIVATE ${tunemul_curl_INCLUDE_DIRS})
  else()
    target_link_libraries(tunemul_cli PRIVATE PkgConfig::tunemul_curl)
  endif()
endif()
if(TUNEMUL_PORTABLE)
  include(cmake/portable.cmake)
endif()

if(TUNEMUL_INSTALL)
  include(cmake/install.cmake)
  if(is_top_level)
    include(cmake/package.cmake)
  endif()
elseif(NOT is_top_level)
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()

if(TUNEMUL_TESTS AND WIN32)
  add_subdirectory(tests/windows)
elseif(TUNEMUL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  tunemul_add_plugin(ggml-balance bench/balance.c)
  target_link_options(ggml-balance PRIVATE LINKER:--wrap=tm_phase_run)
  set_target_properties(ggml-balance PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_executable(bench_choices bench/choices.c)
  target_link_libraries(bench_choices PRIVATE tunemul_internal)
endif()
