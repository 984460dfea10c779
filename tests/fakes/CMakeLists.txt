add_library(fakes STATIC memory_storage.c recovery.c tracker.c node.c)
target_include_directories(fakes PUBLIC ..)
target_link_libraries(fakes PUBLIC sfs_core simulated_clock)
