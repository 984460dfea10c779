pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(unit_support STATIC support.c)
target_link_libraries(unit_support PUBLIC sfs_core PkgConfig::CMOCKA)
add_custom_target(unit_tests)

foreach(topic text resources settings codec parser json numbers keys
              fast_paths adder
              sorter store merge holdings server protocol node
              name_table map_page status_text journal
              rules service catalog attempt reconciler copies legacy)
  add_executable(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE unit_support)
  set_target_properties(test_${topic} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(unit_tests test_${topic})
  add_test(NAME unit_${topic} COMMAND test_${topic} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(unit_${topic} PROPERTIES LABELS unit TIMEOUT 120)
endforeach()
target_link_libraries(test_merge PRIVATE fakes)
target_sources(test_node PRIVATE ${PROJECT_SOURCE_DIR}/core/api/shufflefs.c)

add_library(unit_cluster STATIC cluster.c)
target_link_libraries(unit_cluster PUBLIC unit_support fakes)
foreach(topic rules service catalog attempt reconciler copies legacy)
  target_link_libraries(test_${topic} PRIVATE unit_cluster)
endforeach()
