# Builds what runs without a server, and describes every source in compile_commands.json.
# The extension itself is built by the Makefile. Both find their sources by folder.
cmake_minimum_required(VERSION 3.20)
project(live_views LANGUAGES CXX)

set(UNITS files CACHE STRING "What makes a translation unit: files or folders")
option(WERROR "Treat warnings as errors" OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra $<$<BOOL:${WERROR}>:-Werror>)
include_directories(src)
enable_testing()

find_package(Boost 1.81 REQUIRED)
find_package(GTest)
find_program(PG_CONFIG pg_config REQUIRED)
execute_process(COMMAND ${PG_CONFIG} --includedir-server
                OUTPUT_VARIABLE PG_SERVER_HEADERS OUTPUT_STRIP_TRAILING_WHITESPACE)

file(GLOB_RECURSE SERVER_SOURCES CONFIGURE_DEPENDS src/*.cpp)
list(FILTER SERVER_SOURCES EXCLUDE REGEX "/src/(engine|cli|connect)/")
add_library(server_side OBJECT EXCLUDE_FROM_ALL ${SERVER_SOURCES} test/hook_checker.cpp)
target_include_directories(server_side SYSTEM PRIVATE ${PG_SERVER_HEADERS})

if(GTest_FOUND)
  file(GLOB_RECURSE ENGINE_SOURCES CONFIGURE_DEPENDS src/engine/*.cpp test/engine/*.cpp
       test/worker/*.cpp)
  add_executable(engine_test ${ENGINE_SOURCES} src/worker/view/state.cpp)
  target_link_libraries(engine_test PRIVATE Boost::headers GTest::gtest_main)
  add_test(NAME engine COMMAND engine_test)
endif()

# Applies to the directories below, but not to the engine's tests, which build quicker without.
add_compile_options(-O2)
foreach(component connect cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${component}/CMakeLists.txt)
    add_subdirectory(src/${component})
  endif()
endforeach()

function(unite_folders directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    foreach(source ${sources})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory})
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} TARGET_DIRECTORY ${target}
                                  PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child ${children})
    unite_folders(${child})
  endforeach()
endfunction()

if(UNITS STREQUAL folders)
  unite_folders(${PROJECT_SOURCE_DIR})
endif()
