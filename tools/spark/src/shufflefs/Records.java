package shufflefs;

import java.io.InputStream;
import java.util.NoSuchElementException;
import org.apache.spark.Aggregator;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.checksum.RowBasedChecksum;
import org.apache.spark.util.collection.ExternalSorter;
import scala.Option;
import scala.Product2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** The records of a task's blocks. */
final class Records extends AbstractIterator<Product2<Object, Object>> {
  private final Fetcher fetcher;
  private final SerializerInstance serializer;
  private final TaskContext context;
  private final ShuffleReadMetricsReporter metrics;
  private Iterator<? extends Product2<Object, Object>> block;
  private boolean ended;

  private Records(
      Fetcher fetcher,
      SerializerInstance serializer,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    this.fetcher = fetcher;
    this.serializer = serializer;
    this.context = context;
    this.metrics = metrics;
  }

  /** Combined and ordered as the dependency asks. */
  static <K, V, C> Iterator<Product2<K, C>> read(
      ShuffleDependency<K, V, C> dependency,
      Fetcher fetcher,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    Records stored = new Records(fetcher, dependency.serializer().newInstance(), context, metrics);
    Iterator<?> records = new InterruptibleIterator<>(context, stored);
    if (dependency.aggregator().isEmpty() && dependency.keyOrdering().isEmpty()) {
      return cast(records);
    }
    if (dependency.aggregator().isDefined()) {
      Aggregator<K, V, C> aggregator = dependency.aggregator().get();
      records =
          dependency.mapSideCombine()
              ? aggregator.combineCombinersByKey(cast(records), context)
              : aggregator.combineValuesByKey(cast(records), context);
    }
    if (dependency.keyOrdering().isDefined()) {
      ExternalSorter<K, C, C> sorter =
          new ExternalSorter<>(
              context,
              Option.empty(),
              Option.empty(),
              dependency.keyOrdering(),
              dependency.serializer(),
              new RowBasedChecksum[0]);
      records = sorter.insertAllAndUpdateMetrics(cast(records));
    }
    return new InterruptibleIterator<>(context, cast(records));
  }

  @SuppressWarnings("unchecked")
  private static <T> Iterator<T> cast(Iterator<?> records) {
    return (Iterator<T>) records;
  }

  @Override
  public boolean hasNext() {
    while (block == null || !block.hasNext()) {
      if (ended) {
        return false;
      }
      InputStream stream = fetcher.next();
      ended = stream == null;
      block = ended ? null : serializer.deserializeStream(stream).asKeyValueIterator();
      if (ended) {
        context.taskMetrics().mergeShuffleReadMetrics();
      }
    }
    return true;
  }

  @Override
  public Product2<Object, Object> next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    metrics.incRecordsRead(1);
    return block.next();
  }
}
