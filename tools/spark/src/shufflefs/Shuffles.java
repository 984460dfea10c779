package shufflefs;

import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.attribute.FileTime;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The driver's side: makes the application's shuffles, holds off their ttl and removes them. */
final class Shuffles {
  private static final Logger LOG = LoggerFactory.getLogger(Shuffles.class);

  /** While the dependency lives, Spark may run its maps again, and they make the folder anew. */
  private record Entry(Shuffle shuffle, WeakReference<ShuffleDependency<?, ?, ?>> dependency) {
    boolean mayBeUsed() {
      return !dependency.refersTo(null);
    }
  }

  private final SparkConf conf;
  private final Mounts mounts;
  private final long ttlSeconds;
  private final boolean sync;
  private final int replicas;
  private final String tier;
  // Application ids repeat, between attempts and between cluster managers.
  private final String run = UUID.randomUUID().toString().substring(0, 8);
  private final Map<Integer, Entry> entries = new ConcurrentHashMap<>();
  private final ScheduledExecutorService keeper;

  Shuffles(SparkConf conf, Mounts mounts) {
    this.conf = conf;
    this.mounts = mounts;
    sync = conf.getBoolean("spark.shufflefs.sync", false);
    replicas = conf.getInt("spark.shufflefs.replicas", 1);
    if (replicas < 1 || replicas > 3) {
      throw new IllegalArgumentException("spark.shufflefs.replicas must be 1, 2 or 3");
    }
    tier = conf.get("spark.shufflefs.tier", "local");
    if (!tier.equals("local") && !tier.equals("object")) {
      throw new IllegalArgumentException("spark.shufflefs.tier must be local or object");
    }
    ttlSeconds = conf.getTimeAsSeconds("spark.shufflefs.ttl", "1h");
    if (ttlSeconds < 1) {
      throw new IllegalArgumentException("spark.shufflefs.ttl must be at least 1s");
    }
    long period = TimeUnit.SECONDS.toMillis(ttlSeconds) / 10;
    keeper = ThreadUtils.newDaemonSingleThreadScheduledExecutor("shufflefs-ttl");
    keeper.scheduleWithFixedDelay(this::keepAll, period, period, TimeUnit.MILLISECONDS);
  }

  Shuffle create(Mount mount, int id, ShuffleDependency<?, ?, ?> dependency) throws IOException {
    // Spark has compressed the bytes already. It also allows a shuffle of no partitions.
    Shuffle shuffle =
        new Shuffle(
            conf.getAppId().replace('/', '_') + "-" + run + "-" + id,
            "format=framed\nin_order=true\ncompress=none\ncommit=rename\n"
                + ("partitions=" + Math.max(dependency.partitioner().numPartitions(), 1) + "\n")
                + ("sync=" + sync + "\nttl=" + ttlSeconds + "\nreplicas=" + replicas + "\n")
                + ("tier=" + tier + "\n"));
    mounts.call(mount, () -> shuffle.create(mount));
    entries.put(id, new Entry(shuffle, new WeakReference<>(dependency)));
    return shuffle;
  }

  void remove(int id) {
    Entry entry = entries.get(id);
    if (entry == null) {
      return;
    }
    try {
      remove(mounts.current(), id, entry);
    } catch (IOException e) {
      LOG.warn("Cannot remove shuffle {} now: {}", entry.shuffle.name(), e.getMessage());
    }
  }

  /** Gives up at the first failure, since each further one would take as long. */
  void close() {
    keeper.shutdownNow();
    List<Entry> left = List.copyOf(entries.values());
    entries.clear();
    if (left.isEmpty()) {
      return;
    }
    try {
      Mount mount = mounts.current();
      for (Entry entry : left) {
        mounts.call(mount, () -> entry.shuffle.remove(mount));
      }
    } catch (IOException e) {
      LOG.warn("Cannot remove the shuffles, which stay until their ttl: {}", e.getMessage());
    }
  }

  private void remove(Mount mount, int id, Entry entry) throws IOException {
    mounts.call(mount, () -> entry.shuffle.remove(mount));
    if (entry.mayBeUsed()) {
      forgetMaps(id);
    } else {
      entries.remove(id);
    }
  }

  /** Or a reader's fetch failure would tell Spark, at the cost of a node's other maps. */
  private static void forgetMaps(int id) {
    var tracker = (MapOutputTrackerMaster) SparkEnv.get().mapOutputTracker();
    try {
      if (tracker.getNumAvailableOutputs(id) > 0) {
        tracker.unregisterAllMapAndMergeOutput(id);
      }
    } catch (Exception e) {
      LOG.debug("Spark has dropped shuffle {} meanwhile", id, e);
    }
  }

  private void keepAll() {
    try {
      for (var each : entries.entrySet()) {
        if (each.getValue().mayBeUsed()) {
          renew(mounts.recent(), each.getKey(), each.getValue().shuffle);
        } else {
          remove(mounts.recent(), each.getKey(), each.getValue());
        }
      }
    } catch (IOException e) {
      LOG.warn("Cannot renew the ttl of the shuffles: {}", e.toString());
    }
  }

  private void renew(Mount mount, int id, Shuffle shuffle) throws IOException {
    try {
      mounts.call(
          mount, () -> Files.setLastModifiedTime(shuffle.in(mount), FileTime.from(Instant.now())));
    } catch (NoSuchFileException e) {
      if (!mounts.hasEnded(mount, e)) {
        forgetMaps(id);
      }
    }
  }
}
