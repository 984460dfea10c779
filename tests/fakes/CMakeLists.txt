add_library(fakes STATIC clock.c memory_storage.c recovery.c tracker.c node.c)
target_include_directories(fakes PUBLIC ..)
target_link_libraries(fakes PUBLIC sfs_core)
target_link_options(fakes INTERFACE LINKER:--wrap=clock_gettime,--wrap=usleep
                                    LINKER:--undefined=pass_time)
