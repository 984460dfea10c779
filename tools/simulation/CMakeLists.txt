add_library(simulated_clock STATIC clock.c)
target_include_directories(simulated_clock PUBLIC ..)
target_link_options(simulated_clock INTERFACE LINKER:--wrap=clock_gettime,--wrap=usleep
                                              LINKER:--undefined=pass_time)

add_executable(simulate-tracker tracker.c)
target_link_libraries(simulate-tracker PRIVATE sfs_core simulated_clock)
