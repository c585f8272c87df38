# Somebody else's project, in one LANGUAGE. It fetches tunemul from the git URL, if there is one.
cmake_minimum_required(VERSION 3.18)
project(outside LANGUAGES ${LANGUAGE})

if(URL)
  include(FetchContent)
  FetchContent_Declare(tunemul GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(tunemul)
else()
  find_package(tunemul 0.1 REQUIRED)
endif()

set_source_files_properties(caller.c PROPERTIES LANGUAGE ${LANGUAGE})
foreach(library tunemul tunemul_static)
  add_executable(with_${library} caller.c)
  target_link_libraries(with_${library} PRIVATE tunemul::${library})
endforeach()
