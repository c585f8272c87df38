# The libraries that other programs link.
add_library(tunemul SHARED src/base/openmp.c ${kernel_objects})
target_link_libraries(tunemul PRIVATE tunemul_core tunemul_binding tunemul_graph tunemul_tools
                      OpenMP::OpenMP_C)
target_include_directories(tunemul INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(tunemul PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_library(tunemul::tunemul ALIAS tunemul)

# A static library is one object, in which the internal names are local, so that they cannot clash
# with a program's. The remaining arguments tell objcopy which those are.
function(tunemul_add_static name file archive)
  set(joined ${PROJECT_BINARY_DIR}/CMakeFiles/${file}.o)
  add_custom_command(OUTPUT ${joined} VERBATIM
                     COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:${archive}> -o ${joined}
                     COMMAND ${CMAKE_OBJCOPY} ${ARGN} ${joined}
                     DEPENDS ${archive})
  add_library(${name} STATIC ${joined})
  add_library(tunemul::${name} ALIAS ${name})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} LINKER_LANGUAGE C
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endfunction()
tunemul_add_static(tunemul_static tunemul tunemul_internal --wildcard --localize-symbol=tm_*
                   --localize-symbol=gg_*)

# A program needs the OpenMP runtime that we were compiled for, whichever compiler links it. Every
# compiler finds GCC's by name.
set(openmp_runtime ${OpenMP_C_LIBRARIES})
list(TRANSFORM openmp_runtime REPLACE "^.*/lib(gomp|pthread)\\.[^/]*$" "-l\\1")
set(system_libraries ${openmp_runtime} -pthread -ldl -lm)
set(dependencies $<BUILD_INTERFACE:PkgConfig::tunemul_dependencies>)
foreach(name ${tunemul_dependencies_LIBRARIES})
  list(APPEND dependencies $<INSTALL_INTERFACE:${name}>)
endforeach()
target_link_libraries(tunemul_static INTERFACE ${dependencies} ${system_libraries})

# The plug-in, for a program that links ggml statically.
add_library(tunemul_ggml_internal STATIC plugin/static/attach.c ${kernel_objects} ${private_dependencies})
target_link_libraries(tunemul_ggml_internal PRIVATE tunemul_plugin tunemul_graph tunemul_core tunemul_binding)
tunemul_add_static(tunemul_ggml tunemul-ggml tunemul_ggml_internal --keep-global-symbol=tunemul_attach_ggml)
if(NOT private_dependencies)
  target_link_libraries(tunemul_ggml INTERFACE ${dependencies})
endif()
target_link_libraries(tunemul_ggml INTERFACE -pthread -ldl -lm)
