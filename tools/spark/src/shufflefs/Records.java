package shufflefs;

import java.io.InputStream;
import java.util.NoSuchElementException;
import java.util.function.Function;
import org.apache.spark.Aggregator;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import scala.Product2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** The records of a task's blocks. */
final class Records extends AbstractIterator<Product2<Object, Object>> {
  private final Fetcher fetcher;
  private final Function<InputStream, Iterator<? extends Product2<Object, Object>>> deserializer;
  private final TaskContext context;
  private final ShuffleReadMetricsReporter metrics;
  private Iterator<? extends Product2<Object, Object>> block;
  private boolean ended;

  private Records(
      Fetcher fetcher,
      Serializer serializer,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    this.fetcher = fetcher;
    if (fetcher.joins && SqlRows.areWrittenBy(serializer)) {
      deserializer = stream -> new SqlRows.Reader(serializer, stream);
    } else {
      SerializerInstance instance = serializer.newInstance();
      deserializer = stream -> instance.deserializeStream(stream).asKeyValueIterator();
    }
    this.context = context;
    this.metrics = metrics;
  }

  /** Combined and ordered as the dependency asks. */
  static <K, V, C> Iterator<Product2<K, C>> read(
      ShuffleDependency<K, V, C> dependency,
      Fetcher fetcher,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    Records stored = new Records(fetcher, dependency.serializer(), context, metrics);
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
      records = Release.sorter(context, dependency).insertAllAndUpdateMetrics(cast(records));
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
      block = ended ? null : deserializer.apply(stream);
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
