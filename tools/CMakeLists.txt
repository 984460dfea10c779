file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(shufflefs ${cli_sources})
target_link_libraries(shufflefs PRIVATE sfs_fs)

add_executable(gen bench/gen.c)

add_subdirectory(examples)
add_subdirectory(simulation)
add_subdirectory(spark)
add_subdirectory(packaging)
