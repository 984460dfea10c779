pkg_check_modules(CORE_LIBRARIES REQUIRED IMPORTED_TARGET
                  liblz4 libzstd libxxhash jansson libmicrohttpd libcurl)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.c)
list(FILTER core_sources EXCLUDE REGEX "/core/api/")
add_library(sfs_core STATIC ${core_sources})
target_include_directories(sfs_core PUBLIC . include)
target_include_directories(sfs_core SYSTEM PUBLIC ${UTHASH_INCLUDE_DIR})
target_link_libraries(sfs_core PUBLIC PkgConfig::CORE_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})

add_library(libshufflefs SHARED api/shufflefs.c)
set_target_properties(libshufflefs PROPERTIES
                      OUTPUT_NAME shufflefs VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(libshufflefs PUBLIC include)
target_link_libraries(libshufflefs PRIVATE sfs_core)
# Idle worker threads may outlive shufflefs_stop by a moment, so the code must stay mapped.
target_link_options(libshufflefs PRIVATE LINKER:-z,nodelete)
