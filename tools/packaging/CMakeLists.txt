set(manual ${CMAKE_CURRENT_BINARY_DIR}/shufflefs.1)
add_custom_command(OUTPUT ${manual}
                   COMMAND bash manual.sh $<TARGET_FILE:shufflefs> ${manual}
                   WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
                   DEPENDS shufflefs manual.sh shufflefs.1.in VERBATIM)
add_custom_target(manual ALL DEPENDS ${manual})

# Relative to the file itself, so that it holds for whichever prefix the installation gets.
file(RELATIVE_PATH includes_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(shufflefs.pc.in shufflefs.pc @ONLY)

install(TARGETS shufflefs libshufflefs)
install(FILES ${PROJECT_SOURCE_DIR}/core/include/shufflefs.h
              ${PROJECT_SOURCE_DIR}/core/include/shufflefs_plugin.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shufflefs.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME shufflefs)
install(FILES shufflefs.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
# Where the link in docs/monitoring.md leads.
install(FILES ${PROJECT_SOURCE_DIR}/tools/monitoring/alerts.yml
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/tools/monitoring)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The shufflefs maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Map tasks write records to files, and reducers on any node read them back
partitioned, combined and ordered.")
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
