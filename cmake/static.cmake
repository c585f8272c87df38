# The static library is one object, in which the internal names are local, so that they cannot clash
# with a program's.
set(joined ${PROJECT_BINARY_DIR}/CMakeFiles/tunemul.o)
add_custom_command(OUTPUT ${joined} VERBATIM
                   COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:tunemul_internal>
                           -o ${joined}
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --localize-symbol=tm_* ${joined}
                   DEPENDS tunemul_internal)
add_library(tunemul_static STATIC ${joined})
add_library(tunemul::tunemul_static ALIAS tunemul_static)
set_target_properties(tunemul_static PROPERTIES OUTPUT_NAME tunemul LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(tunemul_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# A program needs the OpenMP runtime that we were compiled for, whichever compiler links it. Every
# compiler finds GCC's by name.
set(openmp_runtime ${OpenMP_C_LIBRARIES})
list(TRANSFORM openmp_runtime REPLACE "^.*/lib(gomp|pthread)\\.[^/]*$" "-l\\1")
set(system_libraries ${openmp_runtime} -pthread -ldl -lm)
target_link_libraries(tunemul_static INTERFACE $<BUILD_INTERFACE:PkgConfig::tunemul_dependencies>
                      "$<INSTALL_INTERFACE:${tunemul_dependencies_LIBRARIES}>" ${system_libraries})
