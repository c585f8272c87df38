# Makes the command need nothing but the C library, as the plug-in does.
if(WIN32)
  return() # everything is linked statically there
endif()
target_sources(tunemul_cli PRIVATE ${private_dependencies})
target_link_options(tunemul_cli PRIVATE LINKER:--as-needed)

# The OpenMP runtime stays a library. A ggml that the command measures must share it, since two
# runtimes' threads would spin against each other.
if(OpenMP_gomp_LIBRARY)
  get_filename_component(openmp_runtime ${OpenMP_gomp_LIBRARY} REALPATH)
  install(FILES ${openmp_runtime} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tunemul RENAME libgomp.so.1)
  set_target_properties(tunemul_cli PROPERTIES INSTALL_RPATH $ORIGIN/${installed_libraries}/tunemul)
endif()
