cmake_minimum_required(VERSION 3.18)
project(shufflefs VERSION 0.2.0 DESCRIPTION "Spark's shuffle as a filesystem" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(SHUFFLEFS_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")
option(SHUFFLEFS_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 SFS_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers
                    $<$<BOOL:${SHUFFLEFS_WERROR}>:-Werror>)
if(SHUFFLEFS_SANITIZE)
  add_compile_options(-fsanitize=${SHUFFLEFS_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHUFFLEFS_SANITIZE})
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(core)
add_subdirectory(fs)
add_subdirectory(tools)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
