# Builds what runs without a server, and describes every source in compile_commands.json.
# The extension itself is built by the Makefile. Both find their sources by folder.
cmake_minimum_required(VERSION 3.20)
project(live_views LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Werror)
include_directories(src)

find_package(Boost 1.81 REQUIRED)
find_package(GTest REQUIRED)
find_program(PG_CONFIG pg_config REQUIRED)
execute_process(COMMAND ${PG_CONFIG} --includedir-server
                OUTPUT_VARIABLE PG_SERVER_HEADERS OUTPUT_STRIP_TRAILING_WHITESPACE)

file(GLOB_RECURSE ENGINE_SOURCES CONFIGURE_DEPENDS src/engine/*.cpp)
add_library(engine STATIC ${ENGINE_SOURCES})
target_link_libraries(engine PUBLIC Boost::headers)

file(GLOB_RECURSE SERVER_SOURCES CONFIGURE_DEPENDS src/*.cpp)
list(FILTER SERVER_SOURCES EXCLUDE REGEX "/src/(engine|cli)/")
add_library(server_side OBJECT EXCLUDE_FROM_ALL ${SERVER_SOURCES})
target_include_directories(server_side SYSTEM PRIVATE ${PG_SERVER_HEADERS})

enable_testing()
file(GLOB ENGINE_TESTS CONFIGURE_DEPENDS test/engine/*.cpp)
add_executable(engine_test ${ENGINE_TESTS})
target_link_libraries(engine_test PRIVATE engine GTest::gtest_main)
add_test(NAME engine COMMAND engine_test)
