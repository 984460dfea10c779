package shufflefs;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.ThreadUtils;
import scala.Option;
import scala.Product2;
import scala.collection.Iterator;

/** For spark.shuffle.manager. Keeps Spark's three writers, whose output {@link DataIO} takes. */
public final class Manager extends SortShuffleManager {
  private final Mounts mounts;
  private final Shuffles shuffles;
  private final Map<Long, Path> mapFiles = new ConcurrentHashMap<>();
  private final ExecutorService prefetchers = ThreadUtils.newDaemonCachedThreadPool("shufflefs");

  public Manager(SparkConf conf, boolean isDriver) {
    super(conf);
    require(conf, "spark.shuffle.sort.io.plugin.class", DataIO.class);
    if (conf.getBoolean("spark.shuffle.useOldFetchProtocol", false)) {
      // It gives every attempt at a map the same id, and a committed map never changes.
      throw new IllegalArgumentException("shufflefs needs spark.shuffle.useOldFetchProtocol=false");
    }
    mounts = new Mounts(conf);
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

  /** Where a map that this process is writing goes. */
  Path mapFile(long mapId) {
    return mapFiles.get(mapId);
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(int id, ShuffleDependency<K, V, C> dependency) {
    String name = shuffles.create(id, dependency.partitioner().numPartitions());
    return new Handle<>(super.registerShuffle(id, dependency), dependency, name);
  }

  @Override
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle handle, long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
    Handle<?, ?, ?> ours = (Handle<?, ?, ?>) handle;
    Mount mount = mounts.await();
    return new Writer<>(super.getWriter(ours.sparks, mapId, context, metrics), mount, ours, mapId);
  }

  @Override
  @SuppressWarnings("unchecked")
  public <K, C> ShuffleReader<K, C> getReader(
      ShuffleHandle handle,
      int startMapIndex,
      int endMapIndex,
      int startPartition,
      int endPartition,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    Handle<K, Object, C> ours = (Handle<K, Object, C>) handle;
    boolean joined =
        canUseBatchFetch(startPartition, endPartition, context)
            && Block.canJoin(ours.dependency().serializer());
    var blocks =
        Block.list(
            handle.shuffleId(), startMapIndex, endMapIndex, startPartition, endPartition, joined);
    return () -> {
      var fetcher = new Fetcher(mounts.await(), ours.name, blocks, prefetchers, context, metrics);
      return Records.read(ours.dependency(), fetcher, context, metrics);
    };
  }

  @Override
  public void stop() {
    if (shuffles != null) {
      shuffles.close();
    }
    prefetchers.shutdown();
    super.stop();
  }

  /** Takes the shuffle's name from the driver to the tasks. */
  private static final class Handle<K, V, C> extends BaseShuffleHandle<K, V, C> {
    private static final long serialVersionUID = 1;

    final ShuffleHandle sparks;
    final String name;

    Handle(ShuffleHandle sparks, ShuffleDependency<K, V, C> dependency, String name) {
      super(sparks.shuffleId(), dependency);
      this.sparks = sparks;
      this.name = name;
    }
  }

  /** Spark's writer, reporting the node as its output's location. */
  private final class Writer<K, V> extends ShuffleWriter<K, V> {
    private final ShuffleWriter<K, V> sparks;
    private final Mount mount;
    private final Path job;
    private final long mapId;

    Writer(ShuffleWriter<K, V> sparks, Mount mount, Handle<?, ?, ?> handle, long mapId) {
      this.sparks = sparks;
      this.mount = mount;
      this.job = mount.path().resolve(handle.name);
      this.mapId = mapId;
    }

    @Override
    public void write(Iterator<Product2<K, V>> records) throws IOException {
      mapFiles.put(mapId, job.resolve("map/" + mapId));
      try {
        sparks.write(records);
      } finally {
        mapFiles.remove(mapId);
      }
    }

    @Override
    public Option<MapStatus> stop(boolean success) {
      Option<MapStatus> status = sparks.stop(success);
      if (status.isDefined()) {
        // The host guides the placing of reducers. Nothing connects to the port.
        String host = status.get().location().host();
        BlockManagerId node = BlockManagerId.apply(mount.executorId(), host, 1, Option.empty());
        status.get().updateLocation(node);
      }
      return status;
    }

    @Override
    public long[] getPartitionLengths() {
      return sparks.getPartitionLengths();
    }
  }
}
