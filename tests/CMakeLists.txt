add_subdirectory(fakes)
add_subdirectory(unit)
add_subdirectory(faults)
add_subdirectory(fuzz)
