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
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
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

# The core links no OpenMP runtime, since the plug-in must use its host's.
sources_in(core_sources src/base src/types src/machine src/backends src/backends/blas
           src/backends/cpu src/backends/cpu/generic src/tuner src/api)
list(FILTER core_sources EXCLUDE REGEX "/src/base/openmp\\.c$")
add_library(tunemul_core OBJECT ${core_sources})
target_include_directories(tunemul_core PUBLIC include src)
target_compile_definitions(tunemul_core PRIVATE TUNEMUL_VERSION="${PROJECT_VERSION}")
target_compile_options(tunemul_core PRIVATE -fopenmp-simd)
target_link_libraries(tunemul_core PUBLIC PkgConfig::dependencies Threads::Threads ${CMAKE_DL_LIBS} m)
include(cmake/kernels.cmake)
include(cmake/opencl.cmake)
include(cmake/cuda.cmake)

add_library(tunemul SHARED src/base/openmp.c ${kernel_objects})
target_link_libraries(tunemul PRIVATE tunemul_core tunemul_engine tunemul_tools OpenMP::OpenMP_C)
target_include_directories(tunemul INTERFACE include)
set_target_properties(tunemul PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

sources_in(engine_sources src/attention src/ggml)
add_library(tunemul_engine OBJECT ${engine_sources})
target_link_libraries(tunemul_engine PUBLIC tunemul_core)

# What the library has and the plug-in does not.
sources_in(tool_sources src/model src/profiler src/planner)
add_library(tunemul_tools OBJECT ${tool_sources})
target_link_libraries(tunemul_tools PUBLIC tunemul_core)

# The library with nothing hidden, for our own programs.
add_library(tunemul_internal STATIC ${kernel_objects} src/base/openmp.c)
target_link_libraries(tunemul_internal PUBLIC tunemul_core tunemul_engine tunemul_tools
                      OpenMP::OpenMP_C)

sources_in(plugin_sources plugin)
add_library(ggml-tunemul MODULE ${plugin_sources} ${kernel_objects})
target_link_libraries(ggml-tunemul PRIVATE tunemul_core tunemul_engine)
# It stays loaded, as ggml keeps pointers into it; and a host that also links libtunemul, of any
# release, neither gets nor replaces this copy's functions.
target_link_options(ggml-tunemul PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/plugin/exports.map)

add_library(tunemul-preload MODULE plugin/preload/preload.c plugin/preload/notice.c)
target_link_libraries(tunemul-preload PRIVATE ${CMAKE_DL_LIBS})

sources_in(cli_sources cli cli/page)
add_executable(tunemul_cli ${cli_sources})
target_link_libraries(tunemul_cli PRIVATE tunemul_internal)
set_target_properties(tunemul_cli PROPERTIES OUTPUT_NAME tunemul)
file(RELATIVE_PATH installed_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(tunemul_cli PRIVATE INSTALLED_LIBRARIES="${installed_libraries}")
target_include_directories(tunemul_cli PRIVATE plugin/preload)
pkg_check_modules(curl IMPORTED_TARGET libcurl>=7.85)
if(curl_FOUND)
  sources_in(remote_sources cli/remote)
  target_sources(tunemul_cli PRIVATE ${remote_sources})
  target_compile_definitions(tunemul_cli PRIVATE CLI_HAS_CURL)
  target_link_libraries(tunemul_cli PRIVATE PkgConfig::curl)
endif()

install(TARGETS tunemul tunemul_cli ggml-tunemul tunemul-preload
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/tunemul.h TYPE INCLUDE)

if(TUNEMUL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_executable(bench_choices bench/choices.c)
  target_link_libraries(bench_choices PRIVATE tunemul_internal)
endif()
