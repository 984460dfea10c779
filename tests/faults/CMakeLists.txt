add_library(faulty_disk MODULE faulty_disk.c)
target_link_libraries(faulty_disk PRIVATE Threads::Threads)
