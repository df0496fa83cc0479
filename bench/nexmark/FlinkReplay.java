// Times one query in an embedded Flink, as replay.cpp times the operators: the tables' rows are fed
// from memory, and the output is discarded.
//
// Arguments: the query, then for each table its definition and a file in COPY's binary format, then
// the share of the rows for a first run, which warms the JVM up and counts the result's rows.
// Prints: those rows, seconds, bytes of state, and bytes of memory that the input takes.

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.memory.MemorySegment;
import org.apache.flink.core.memory.MemorySegmentFactory;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryRowData;
import org.apache.flink.table.data.writer.BinaryRowWriter;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.types.RowKind;

@SuppressWarnings("deprecation")  // Only the older kind of source lets a feed run its own loop.
public class FlinkReplay {
  static final int PARALLELISM = 2;
  static final Map<String, String> SETTINGS = Map.ofEntries(
      // By default these three listen on every interface.
      Map.entry("jobmanager.bind-host", "127.0.0.1"),
      Map.entry("taskmanager.bind-host", "127.0.0.1"),
      Map.entry("rest.bind-address", "127.0.0.1"),
      Map.entry("jobmanager.rpc.address", "127.0.0.1"),
      Map.entry("taskmanager.host", "127.0.0.1"),
      Map.entry("rest.address", "127.0.0.1"),
      Map.entry("state.backend.type", "hashmap"),
      Map.entry("pipeline.object-reuse", "true"),
      Map.entry("table.exec.mini-batch.enabled", "true"),
      Map.entry("table.exec.mini-batch.allow-latency", "2 s"),
      Map.entry("table.exec.mini-batch.size", "50000"));

  /** Rows in Flink's own format, outside the heap, so that they cost the collector nothing. */
  static class Table {
    static final int COPY_HEADER = 19;
    static final long MILLISECONDS_UNTIL_2000 = 946_684_800_000L;

    final String name;
    final RowType type;
    final MemorySegment memory;
    int[] offsets = new int[1024];
    int rows = 0;

    Table(String definition, Path file) throws IOException {
      String[] parts = definition.split(" ", 2);
      name = parts[0];
      type = (RowType) LogicalTypeParser.parse(parts[1], getClass().getClassLoader());
      try (FileChannel channel = FileChannel.open(file)) {
        ByteBuffer input = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
        memory = MemorySegmentFactory.allocateUnpooledOffHeapMemory(input.limit() / 4 * 5);
        BinaryRowData row = new BinaryRowData(type.getFieldCount());
        BinaryRowWriter writer = new BinaryRowWriter(row);
        for (input.position(COPY_HEADER); input.getShort() >= 0; ++rows) {
          convert(input, writer);
          row.getSegments()[0].copyTo(0, memory, offsets[rows], row.getSizeInBytes());
          if (rows + 1 == offsets.length) offsets = Arrays.copyOf(offsets, 2 * offsets.length);
          offsets[rows + 1] = offsets[rows] + row.getSizeInBytes();
        }
      }
    }

    void convert(ByteBuffer input, BinaryRowWriter writer) {
      writer.reset();
      for (int column = 0; column < type.getFieldCount(); ++column) {
        int length = input.getInt();
        switch (type.getTypeAt(column).getTypeRoot()) {
          case BIGINT -> writer.writeLong(column, input.getLong());
          case VARCHAR -> {
            byte[] text = new byte[length];
            input.get(text);
            writer.writeString(column, StringData.fromBytes(text));
          }
          default -> writer.writeTimestamp(column,
              TimestampData.fromEpochMillis(input.getLong() / 1000 + MILLISECONDS_UNTIL_2000), 3);
        }
      }
      writer.complete();
    }
  }

  static final List<Table> tables = new ArrayList<>();
  static final AtomicInteger runningFeeds = new AtomicInteger();
  static final AtomicLong started = new AtomicLong();
  static final AtomicLong resultRows = new AtomicLong();
  static volatile long heapAtStart;
  static volatile long heapAtEnd;

  static long liveHeap() {
    System.gc();
    return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
  }

  static class Feed
      extends org.apache.flink.streaming.api.functions.source.legacy.RichParallelSourceFunction<
          RowData> {
    final int number;
    final double share;

    Feed(int number, double share) {
      this.number = number;
      this.share = share;
    }

    @Override
    public void run(SourceContext<RowData> output) {
      synchronized (started) {
        if (started.get() == 0) {
          heapAtStart = liveHeap();
          started.set(System.nanoTime());
        }
      }
      Table table = tables.get(number);
      BinaryRowData row = new BinaryRowData(table.type.getFieldCount());
      long end = Math.round(table.rows * share);
      int first = getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
      for (int index = first; index < end; index += PARALLELISM) {
        int offset = table.offsets[index];
        row.pointTo(table.memory, offset, table.offsets[index + 1] - offset);
        output.collect(row);
      }
      if (runningFeeds.decrementAndGet() > 0) return;
      // The collection stops all threads, and is left out of the time.
      long paused = System.nanoTime();
      heapAtEnd = liveHeap();
      started.addAndGet(System.nanoTime() - paused);
    }

    @Override
    public void cancel() {}
  }

  /** Returns the seconds from the first row until the job has ended. */
  static double run(String query, double share, boolean countsRows) throws Exception {
    var streams = StreamExecutionEnvironment.createLocalEnvironment(
        PARALLELISM, Configuration.fromMap(SETTINGS));
    var sql = StreamTableEnvironment.create(streams);
    for (Table table : tables) {
      Schema.Builder schema = Schema.newBuilder();
      if (query.contains("DESCRIPTOR")) schema.watermark("at", "`at` - INTERVAL '0.001' SECOND");
      var rows = streams.addSource(
          new Feed(tables.indexOf(table), share), InternalTypeInfo.of(table.type));
      sql.createTemporaryView(table.name, rows, schema.build());
    }
    runningFeeds.set(PARALLELISM * tables.size());
    started.set(0);
    if (countsRows) {
      sql.toChangelogStream(sql.sqlQuery(query))
          .map(row -> resultRows.addAndGet(
              row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER ? 1 : -1))
          .sinkTo(new DiscardingSink<>());
      streams.execute();
    } else {
      sql.sqlQuery(query).executeInsert(TableDescriptor.forConnector("blackhole").build()).await();
    }
    return (System.nanoTime() - started.get()) / 1e9;
  }

  public static void main(String[] arguments) throws Exception {
    long inputBytes = 0;
    for (int next = 1; next + 1 < arguments.length; next += 2) {
      tables.add(new Table(arguments[next], Path.of(arguments[next + 1])));
      inputBytes += tables.get(tables.size() - 1).memory.size();
    }
    run(arguments[0], Double.parseDouble(arguments[arguments.length - 1]), true);
    double seconds = run(arguments[0], 1, false);
    System.out.println(
        resultRows + " " + seconds + " " + Math.max(heapAtEnd - heapAtStart, 0) + " " + inputBytes);
    System.exit(0);
  }
}
