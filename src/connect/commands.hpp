#pragma once

#include "cli/client/command.hpp"

namespace live_views::connect {

/// The subcommands of the connectors that were built.
std::vector<cli::Command> commands();

cli::Command file_source_command();
cli::Command s3_source_command();
cli::Command webhook_source_command();
cli::Command kafka_source_command();
cli::Command mysql_source_command();
cli::Command kafka_sink_command();
cli::Command export_command();

}  // namespace live_views::connect
