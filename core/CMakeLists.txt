pkg_check_modules(CORE_LIBRARIES REQUIRED IMPORTED_TARGET
                  liblz4 libzstd libxxhash jansson libmicrohttpd libcurl libprotobuf-c nettle expat
                  gnutls)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB protos CONFIGURE_DEPENDS messages/*.proto)
list(TRANSFORM protos REPLACE ".*/(.*)\\.proto" "${generated}/\\1.pb-c.c" OUTPUT_VARIABLE message_sources)
list(TRANSFORM message_sources REPLACE "\\.c$" ".h" OUTPUT_VARIABLE message_headers)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${message_sources} ${message_headers}
                   COMMAND ${PROTOC_C} --c_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/messages ${protos}
                   DEPENDS ${protos})
add_custom_target(messages DEPENDS ${message_sources})

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.c)
list(FILTER core_sources EXCLUDE REGEX "/core/api/shufflefs.c$")
add_library(sfs_core STATIC ${core_sources} ${message_sources})
add_dependencies(sfs_core messages)
file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set_source_files_properties(page/files.c PROPERTIES OBJECT_DEPENDS "${page_files}"
                            COMPILE_DEFINITIONS "SFS_PAGE_DIRECTORY=\"${CMAKE_CURRENT_SOURCE_DIR}/page\"")
target_include_directories(sfs_core PUBLIC . include)
target_include_directories(sfs_core SYSTEM PUBLIC ${UTHASH_INCLUDE_DIR} ${generated})
target_link_libraries(sfs_core PUBLIC PkgConfig::CORE_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})

add_library(libshufflefs SHARED api/shufflefs.c)
set_target_properties(libshufflefs PROPERTIES
                      OUTPUT_NAME shufflefs VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(libshufflefs PUBLIC include)
target_link_libraries(libshufflefs PRIVATE sfs_core)
# Idle worker threads may outlive shufflefs_stop by a moment, so the code must stay mapped.
target_link_options(libshufflefs PRIVATE LINKER:-z,nodelete)
