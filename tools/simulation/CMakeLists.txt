add_executable(simulate-tracker tracker.c)
target_link_libraries(simulate-tracker PRIVATE sfs_core)
