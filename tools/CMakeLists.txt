file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(shufflefs ${cli_sources})
pkg_check_modules(UNPACKING REQUIRED IMPORTED_TARGET libarchive zlib)
target_link_libraries(shufflefs PRIVATE sfs_fs PkgConfig::UNPACKING)

add_executable(gen bench/gen.c)

add_subdirectory(examples)
add_subdirectory(simulation)
add_subdirectory(spark)
add_subdirectory(packaging)
