find_program(PG_CONFIG pg_config REQUIRED)
execute_process(COMMAND ${PG_CONFIG} --includedir --libdir
                OUTPUT_VARIABLE PG_FOLDERS OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" ";" PG_FOLDERS "${PG_FOLDERS}")
# The system's libpq comes first: the folder of another would hide the system's other libraries.
find_path(LIBPQ_HEADERS libpq-fe.h PATHS ${PG_FOLDERS} PATH_SUFFIXES postgresql REQUIRED)
find_library(LIBPQ pq PATHS ${PG_FOLDERS} REQUIRED)

# What every subcommand builds on.
file(GLOB CLIENT_SOURCES CONFIGURE_DEPENDS client/*.cpp)
add_library(live_views_client STATIC ${CLIENT_SOURCES})
target_include_directories(live_views_client SYSTEM PUBLIC ${LIBPQ_HEADERS})
target_link_libraries(live_views_client PUBLIC ${LIBPQ} Boost::headers)

set(CURSES_NEED_NCURSES ON)
set(CURSES_NEED_WIDE ON)
find_package(Curses REQUIRED)

file(GLOB PROGRAM_SOURCES CONFIGURE_DEPENDS *.cpp)
add_executable(live-views ${PROGRAM_SOURCES})
target_link_libraries(live-views PRIVATE live_views_client ${CURSES_LIBRARIES})
target_include_directories(live-views SYSTEM PRIVATE ${CURSES_INCLUDE_DIRS})

if(TARGET live_views_connect)
  target_link_libraries(live-views PRIVATE live_views_connect)
  target_compile_definitions(live-views PRIVATE LIVE_VIEWS_CONNECTORS)
endif()

# It compiles a file of client/ too, and clang-tidy checks that folder as one unit.
if(TARGET live-views-arrow)
  target_include_directories(live-views-arrow SYSTEM PRIVATE ${LIBPQ_HEADERS})
endif()
