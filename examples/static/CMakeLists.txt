# Builds llama.cpp, whisper.cpp or any other ggml project statically, with tunemul in its programs:
#
#   cmake -S examples/static -B build-static -DHOST=/path/to/llama.cpp -DPROGRAMS='llama-server;llama-cli'
#   cmake --build build-static --target llama-server llama-cli
cmake_minimum_required(VERSION 3.18)
project(static_host C CXX)

find_package(tunemul QUIET)
if(NOT tunemul_FOUND)
  add_subdirectory(../.. tunemul)
endif()

set(BUILD_SHARED_LIBS OFF)
# llama.cpp leaves its programs out when it is part of another project.
foreach(part COMMON TOOLS SERVER)
  option(LLAMA_BUILD_${part} "" ON)
endforeach()
add_subdirectory(${HOST} host EXCLUDE_FROM_ALL)

foreach(program ${PROGRAMS})
  target_sources(${program} PRIVATE ${PROJECT_SOURCE_DIR}/attach.c)
  set_property(TARGET ${program} APPEND PROPERTY LINK_LIBRARIES tunemul::tunemul_ggml ggml)
endforeach()
