package shufflefs;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;
import scala.Product2;
import scala.collection.Iterator;

/** For spark.shuffle.manager. It chooses each shuffle's writer and reader. */
public final class Manager extends SortShuffleManager {
  private static final Logger LOG = LoggerFactory.getLogger(Manager.class);

  private final Mounts mounts;
  private final boolean fallsBack;
  private final Shuffles shuffles;
  private final Map<Long, MapOutput> outputs = new ConcurrentHashMap<>();
  private volatile Encoding encoding;

  public Manager(SparkConf conf, boolean isDriver) throws IOException {
    super(conf);
    Release.check();
    require(conf, "spark.shuffle.sort.io.plugin.class", DataIO.class);
    if (conf.getBoolean("spark.shuffle.useOldFetchProtocol", false)) {
      // It gives every attempt at a map the same id, and a committed map never changes.
      throw new IllegalArgumentException("shufflefs needs spark.shuffle.useOldFetchProtocol=false");
    }
    fallsBack =
        switch (conf.get("spark.shufflefs.fallback", "never")) {
          case "never" -> false;
          case "auto" -> true;
          default ->
              throw new IllegalArgumentException("spark.shufflefs.fallback must be never or auto");
        };
    mounts = new Mounts(conf, isDriver);
    if (isDriver && !fallsBack) {
      mounts.await();
    }
    if (isDriver && keepsIdleExecutors(conf)) {
      LOG.warn(
          "Idle executors will stay for the sake of maps that shufflefs holds without them; set"
              + " spark.dynamicAllocation.shuffleTracking.enabled=false");
    }
    shuffles = isDriver ? new Shuffles(conf, mounts) : null;
  }

  static void require(SparkConf conf, String key, Class<?> wanted) {
    if (!conf.get(key, "").equals(wanted.getName())) {
      throw new IllegalArgumentException("shufflefs needs " + key + "=" + wanted.getName());
    }
  }

  static Manager get() {
    return (Manager) SparkEnv.get().shuffleManager();
  }

  /** Null on an executor. */
  Shuffles shuffles() {
    return shuffles;
  }

  /** Of a map that one of Spark's writers is making here; null if its shuffle has fallen back. */
  MapOutput outputOf(long mapId) {
    return outputs.get(mapId);
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(int id, ShuffleDependency<K, V, C> dependency) {
    ShuffleHandle sparks = super.registerShuffle(id, dependency);
    try {
      return new Handle<>(sparks, dependency, create(id, dependency));
    } catch (IOException e) {
      if (!fallsBack) {
        throw new UncheckedIOException("Cannot make shuffle " + id + ": " + e.getMessage(), e);
      }
      LOG.warn("Shuffle {} falls back to Spark's own shuffle: {}", id, e.getMessage());
      return sparks;
    }
  }

  @Override
  @SuppressWarnings("unchecked")
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle handle, long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
    if (!(handle instanceof Handle<?, ?, ?> ours)) {
      return super.getWriter(handle, mapId, context, metrics);
    }
    if (!ours.dependency().mapSideCombine() && encoding().canJoin(ours.dependency().serializer())) {
      return new MapWriter<>(mounts, encoding(), (Handle<K, V, ?>) ours, mapId, context, metrics);
    }
    return new Wrapped<>(
        super.getWriter(ours.sparks, mapId, context, metrics),
        mapId,
        new MapOutput(mounts, ours, mapId, metrics));
  }

  @Override
  @SuppressWarnings("unchecked")
  public <K, C> ShuffleReader<K, C> getReader(
      ShuffleHandle handle,
      int startMap,
      int endMap,
      int start,
      int end,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    if (!(handle instanceof Handle)) {
      return super.getReader(handle, startMap, endMap, start, end, context, metrics);
    }
    Handle<K, Object, C> ours = (Handle<K, Object, C>) handle;
    boolean joins = encoding().canJoin(ours.dependency().serializer());
    var blocks = Block.byNode(handle.shuffleId(), startMap, endMap, start, end, joins);
    return () -> {
      var fetcher = new Fetcher(mounts, encoding(), ours.shuffle, blocks, joins, context, metrics);
      return Records.read(ours.dependency(), fetcher, context, metrics);
    };
  }

  @Override
  public void stop() {
    if (shuffles != null) {
      shuffles.close();
    }
    super.stop();
  }

  private static boolean keepsIdleExecutors(SparkConf conf) {
    return conf.getBoolean("spark.dynamicAllocation.enabled", false)
        && conf.getBoolean("spark.dynamicAllocation.shuffleTracking.enabled", true)
        && !conf.getBoolean("spark.shuffle.service.enabled", false);
  }

  /** Spark 3.5 makes the manager before the environment that this needs. */
  private Encoding encoding() {
    if (encoding == null) {
      encoding = new Encoding(SparkEnv.get());
    }
    return encoding;
  }

  private Shuffle create(int id, ShuffleDependency<?, ?, ?> dependency) throws IOException {
    if (!fallsBack) {
      return mounts.repeatOverRestarts(mount -> shuffles.create(mount, id, dependency));
    }
    Mount mount = mounts.current();
    if (!mount.trackerAnswers()) {
      throw new IOException("the tracker of " + mount.path() + " does not answer");
    }
    return shuffles.create(mount, id, dependency);
  }

  /** Spark's writer, with its output in the mount. */
  private final class Wrapped<K, V> extends ShuffleWriter<K, V> {
    private final ShuffleWriter<K, V> sparks;
    private final long mapId;
    private final MapOutput output;

    Wrapped(ShuffleWriter<K, V> sparks, long mapId, MapOutput output) {
      this.sparks = sparks;
      this.mapId = mapId;
      this.output = output;
    }

    @Override
    public void write(Iterator<Product2<K, V>> records) throws IOException {
      outputs.put(mapId, output);
      try {
        sparks.write(records);
      } finally {
        outputs.remove(mapId);
        output.close();
      }
    }

    @Override
    public Option<MapStatus> stop(boolean success) {
      Option<MapStatus> status = sparks.stop(success);
      if (status.isDefined()) {
        status.get().updateLocation(output.mount().location());
      }
      return status;
    }

    @Override
    public long[] getPartitionLengths() {
      return sparks.getPartitionLengths();
    }
  }
}
