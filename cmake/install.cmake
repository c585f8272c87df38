# No installed file names the prefix, so the tree can be moved.
install(TARGETS tunemul tunemul_static EXPORT tunemul
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tunemul_cli ggml-tunemul tunemul-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TUNEMUL_HAS_CUDA)
  install(TARGETS tunemul-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(FILES include/tunemul.h TYPE INCLUDE)
install(FILES docs/tunemul.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/tunemul)
install(FILES LICENSE DESTINATION ${documents} RENAME copyright) # the name that Debian requires
install(DIRECTORY docs/ DESTINATION ${documents} FILES_MATCHING PATTERN *.md PATTERN *.json)

# For find_package. A program written against one release works with every later one.
include(CMakePackageConfigHelpers)
set(version_file ${PROJECT_BINARY_DIR}/tunemulConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion)
install(FILES ${version_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tunemul)
install(EXPORT tunemul NAMESPACE tunemul:: FILE tunemulConfig.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tunemul)

# For pkg-config, whose --static would still let the linker prefer the shared library.
file(RELATIVE_PATH installed_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN system_libraries " " system_flags)
foreach(name tunemul tunemul-static)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
