# A toolchain for Windows on x86-64: MinGW-w64, with the libraries that scripts/windows_libraries.sh
# has built into the build folder's `windows`.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)

# GCC keeps AVX values on a stack that Windows aligns to only 16 bytes, and moves them there as if it
# were more. So the assembler makes each such move an unaligned one, which is as fast.
set(CMAKE_C_FLAGS_INIT -Wa,-muse-unaligned-vector-move)
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})

# CMake reads this again for each trial build, which has a folder of its own but the same environment.
get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT is_trial)
  set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_BINARY_DIR}/windows/lib/pkgconfig)
endif()
