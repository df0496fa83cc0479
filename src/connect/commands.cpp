#include "connect/commands.hpp"

namespace live_views::connect {

std::vector<cli::Command> commands() {
  return {
#ifdef CONNECT_FILE
      file_source_command(),
#endif
#ifdef CONNECT_S3
      s3_source_command(),
#endif
#ifdef CONNECT_WEBHOOK
      webhook_source_command(),
#endif
#ifdef CONNECT_MYSQL
      mysql_source_command(),
#endif
#ifdef CONNECT_KAFKA
      kafka_source_command(),   kafka_sink_command(),
#endif
#ifdef CONNECT_CORE
      export_command(),
#endif
  };
}

}  // namespace live_views::connect
