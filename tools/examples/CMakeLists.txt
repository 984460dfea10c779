add_library(example_plugin MODULE plugin.c)
set_target_properties(example_plugin PROPERTIES PREFIX "")
target_include_directories(example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/core/include)

add_executable(example_program program.c)
target_link_libraries(example_program PRIVATE libshufflefs)
