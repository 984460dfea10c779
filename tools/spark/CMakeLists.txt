set(SPARK_JARS "" CACHE PATH
    "Spark's jars folder (default: pyspark's under $SHUFFLEFS_ENGINES, or $SPARK_HOME/jars)")

if(SPARK_JARS)
  set(places "${SPARK_JARS}")
else()
  set(places "")
  if(DEFINED ENV{SHUFFLEFS_ENGINES})
    list(APPEND places "$ENV{SHUFFLEFS_ENGINES}/lib/python3*/site-packages/pyspark/jars")
  endif()
  if(DEFINED ENV{SPARK_HOME})
    list(APPEND places "$ENV{SPARK_HOME}/jars")
  endif()
endif()

# A jar that is built against any of these releases runs on all of them.
set(spark_core "")
foreach(place IN LISTS places)
  file(GLOB found "${place}/spark-core_*-3.5.*.jar" "${place}/spark-core_*-4.[01].*.jar")
  list(APPEND spark_core ${found})
endforeach()
if(NOT spark_core)
  message(STATUS "Skipping the Spark plug-in: no jars of Spark 3.5, 4.0 or 4.1 (set SPARK_JARS)")
  return()
endif()
find_package(Java 17 QUIET COMPONENTS Development)
if(NOT Java_FOUND)
  message(STATUS "Skipping the Spark plug-in: no JDK 17 or later")
  return()
endif()

list(GET spark_core 0 spark_core)
get_filename_component(spark_folder "${spark_core}" DIRECTORY)
file(GLOB sources CONFIGURE_DEPENDS src/shufflefs/*.java)
set(classes ${CMAKE_CURRENT_BINARY_DIR}/classes)
set(jar ${PROJECT_BINARY_DIR}/shufflefs-spark.jar)
add_custom_command(
  OUTPUT ${jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
  COMMAND ${Java_JAVAC_EXECUTABLE} --release 17 -proc:none -Xlint:all,-path,-classfile
          $<$<BOOL:${SHUFFLEFS_WERROR}>:-Werror> -cp "${spark_folder}/*" -d ${classes} ${sources}
  COMMAND ${Java_JAR_EXECUTABLE} --create --file ${jar} -C ${classes} .
  DEPENDS ${sources} ${spark_core}
  COMMENT "Building the Spark plug-in"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(shufflefs-spark ALL DEPENDS ${jar})
install(FILES ${jar} DESTINATION ${CMAKE_INSTALL_DATADIR}/java)
