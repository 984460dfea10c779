package shufflefs;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.api.ShuffleMapOutputWriter;
import org.apache.spark.shuffle.api.ShufflePartitionWriter;
import org.apache.spark.shuffle.api.metadata.MapOutputCommitMessage;

/** Where one of Spark's own writers puts its map. */
final class MapOutput implements ShuffleMapOutputWriter {
  private final Mounts mounts;
  private final Handle<?, ?, ?> handle;
  private final long mapId;
  private final ShuffleWriteMetricsReporter metrics;
  private Draft draft;

  MapOutput(
      Mounts mounts, Handle<?, ?, ?> handle, long mapId, ShuffleWriteMetricsReporter metrics) {
    this.mounts = mounts;
    this.handle = handle;
    this.mapId = mapId;
    this.metrics = metrics;
  }

  /** After the commit. */
  Mount mount() {
    return draft.mount();
  }

  @Override
  public ShufflePartitionWriter getPartitionWriter(int partition) {
    return new Partition(partition);
  }

  /** Spark's writers time their writes, but not this. */
  @Override
  public MapOutputCommitMessage commitAllPartitions(long[] checksums) throws IOException {
    long start = System.nanoTime();
    try {
      draft().commit();
      return MapOutputCommitMessage.of(draft.lengths());
    } finally {
      metrics.incWriteTime(System.nanoTime() - start);
    }
  }

  /** Not all of Spark's writers call it when they fail, so close() does the work. */
  @Override
  public void abort(Throwable cause) {}

  /** Discards the map, unless it has committed. */
  void close() {
    if (draft != null) {
      draft.close();
    }
  }

  /** Started late: Spark's bypass writer asks for its output before it computes anything. */
  private Draft draft() throws IOException {
    if (draft == null) {
      draft = new Draft(mounts, mounts.await(), handle.shuffle, mapId, handle.partitions());
    }
    return draft;
  }

  private final class Partition extends OutputStream implements ShufflePartitionWriter {
    private final int partition;
    private long length;

    Partition(int partition) {
      this.partition = partition;
    }

    @Override
    public OutputStream openStream() {
      return this;
    }

    @Override
    public long getNumBytesWritten() {
      return length;
    }

    @Override
    public void write(int value) throws IOException {
      write(new byte[] {(byte) value}, 0, 1);
    }

    @Override
    public void write(byte[] bytes, int offset, int count) throws IOException {
      draft().write(partition, bytes, offset, count);
      length += count;
    }
  }
}
