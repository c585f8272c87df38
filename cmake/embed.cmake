# Usage: cmake -DFOLDER=... -DOUTPUT=file.c -P embed.cmake
# Writes each .cl file under FOLDER into the table that devices/opencl/sources.h declares.
file(GLOB_RECURSE files ${FOLDER}/*.cl)
set(rows "")
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text ${text})
  string(APPEND rows "    {\"${name}\", \"${text}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"devices/opencl/sources.h\"\n\n"
     "const tm_opencl_source tm_opencl_sources[] = {\n${rows}    {0, 0}};\n")
