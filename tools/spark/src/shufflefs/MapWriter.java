package shufflefs;

import java.io.Closeable;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.spark.Partitioner;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.serializer.SerializationStream;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import scala.Option;
import scala.Product2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** For maps that do not combine, and whose records can be laid end to end. */
final class MapWriter<K, V> extends ShuffleWriter<K, V> {
  private static final ClassTag<Object> ANY = ClassTag$.MODULE$.Object();
  private static final int RECORDS_PER_REPORT = 1024;

  /** Each record has reached the stream by the time that the call returns. */
  interface RecordWriter extends Closeable {
    void write(Object key, Object value) throws IOException;
  }

  private final Mounts mounts;
  private final Encoding encoding;
  private final Handle<K, V, ?> handle;
  private final long mapId;
  private final TaskContext context;
  private final ShuffleWriteMetricsReporter metrics;
  private final Object[] rowChecksums;
  private Draft committed;

  MapWriter(
      Mounts mounts,
      Encoding encoding,
      Handle<K, V, ?> handle,
      long mapId,
      TaskContext context,
      ShuffleWriteMetricsReporter metrics) {
    this.mounts = mounts;
    this.encoding = encoding;
    this.handle = handle;
    this.mapId = mapId;
    this.context = context;
    this.metrics = metrics;
    rowChecksums = Release.rowChecksums(handle.dependency());
  }

  @Override
  public void write(Iterator<Product2<K, V>> records) throws IOException {
    try (var partitions = new Partitions(context, handle.partitions(), encoding.compressor())) {
      gather(records, partitions);
      long start = System.nanoTime();
      try {
        // A daemon's restart takes the draft, but all of the map is still here.
        committed = mounts.repeatOverRestarts(mount -> store(partitions, mount));
      } finally {
        metrics.incWriteTime(partitions.spillNs() + System.nanoTime() - start);
      }
    }
    for (long length : committed.lengths()) {
      metrics.incBytesWritten(length);
    }
  }

  @Override
  public Option<MapStatus> stop(boolean success) {
    if (!success) {
      return Option.empty();
    }
    return Option.apply(
        Release.mapStatus(committed.mount().location(), committed.lengths(), mapId, rowChecksums));
  }

  @Override
  public long[] getPartitionLengths() {
    return committed.lengths();
  }

  private void gather(Iterator<Product2<K, V>> records, Partitions partitions) throws IOException {
    Partitioner partitioner = handle.dependency().partitioner();
    int unreported = 0;
    try (RecordWriter out = recordWriter(handle.dependency().serializer(), partitions.stream)) {
      while (records.hasNext()) {
        Product2<K, V> record = records.next();
        int partition = partitioner.getPartition(record._1());
        partitions.select(partition);
        out.write(record._1(), record._2());
        partitions.account();
        if (rowChecksums.length > 0) {
          Release.addRow(rowChecksums[partition], record._1(), record._2());
        }
        if (++unreported == RECORDS_PER_REPORT) {
          metrics.incRecordsWritten(unreported);
          unreported = 0;
        }
      }
    }
    metrics.incRecordsWritten(unreported);
  }

  private static RecordWriter recordWriter(Serializer serializer, OutputStream out) {
    if (SqlRows.areWrittenBy(serializer)) {
      return new SqlRows.Writer(serializer, out);
    }
    SerializationStream stream = serializer.newInstance().serializeStream(out);
    return new RecordWriter() {
      @Override
      public void write(Object key, Object value) {
        stream.writeKey(key, ANY).writeValue(value, ANY).flush();
      }

      @Override
      public void close() {
        stream.close();
      }
    };
  }

  private Draft store(Partitions partitions, Mount mount) throws IOException {
    try (Draft draft = new Draft(mounts, mount, handle.shuffle, mapId, handle.partitions())) {
      partitions.writeTo(draft);
      draft.commit();
      return draft;
    }
  }
}
