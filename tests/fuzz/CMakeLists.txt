option(SHUFFLEFS_FUZZ
       "Build the libFuzzer targets; use with SHUFFLEFS_SANITIZE=fuzzer-no-link,address,undefined"
       OFF)
if(NOT SHUFFLEFS_FUZZ OR NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
  return()
endif()

add_library(fuzz_support STATIC support.c)
target_link_libraries(fuzz_support PUBLIC sfs_core)
add_custom_target(fuzzers)

foreach(name settings records side_file frames peer_messages tracker_messages)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})

  # libFuzzer adds what it finds to the first directory, so that one is in the build.
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  file(MAKE_DIRECTORY ${corpus})
  add_test(NAME fuzz_${name}
           COMMAND fuzz_${name} -seed=1 -max_total_time=3 -max_len=1024 -timeout=30
                   ${corpus} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz TIMEOUT 120)
endforeach()
target_link_libraries(fuzz_tracker_messages PRIVATE fakes)
target_link_options(fuzz_tracker_messages PRIVATE LINKER:--wrap=sfs_random_id,--wrap=sfs_log)
