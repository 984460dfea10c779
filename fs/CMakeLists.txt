pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3>=3.10)

file(GLOB_RECURSE fs_sources CONFIGURE_DEPENDS *.c)
add_library(sfs_fs STATIC ${fs_sources})
target_include_directories(sfs_fs PUBLIC .)
target_link_libraries(sfs_fs PUBLIC sfs_core PRIVATE PkgConfig::FUSE)
