package shufflefs;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.DirectoryNotEmptyException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Instant;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The driver's side: makes the application's shuffles, holds off their ttl and removes them. */
final class Shuffles {
  private static final Logger LOG = LoggerFactory.getLogger(Shuffles.class);
  private static final int REMOVAL_PASSES = 5;

  private final SparkConf conf;
  private final Mounts mounts;
  private final long ttlSeconds;
  private final boolean sync;
  // Application ids repeat, between attempts and between cluster managers.
  private final String run = UUID.randomUUID().toString().substring(0, 8);
  private final Map<Integer, String> names = new ConcurrentHashMap<>();
  private final ScheduledExecutorService keeper;

  Shuffles(SparkConf conf, Mounts mounts) {
    this.conf = conf;
    this.mounts = mounts;
    sync = conf.getBoolean("spark.shufflefs.sync", false);
    ttlSeconds = conf.getTimeAsSeconds("spark.shufflefs.ttl", "1h");
    if (ttlSeconds < 1) {
      throw new IllegalArgumentException("spark.shufflefs.ttl must be at least 1s");
    }
    long period = TimeUnit.SECONDS.toMillis(ttlSeconds) / 10;
    keeper = ThreadUtils.newDaemonSingleThreadScheduledExecutor("shufflefs-ttl");
    keeper.scheduleWithFixedDelay(this::touchAll, period, period, TimeUnit.MILLISECONDS);
  }

  /** Returns the shuffle's name in the mount. */
  String create(int shuffleId, int partitions) {
    String name = conf.getAppId().replace('/', '_') + "-" + run + "-" + shuffleId;
    Path job = mounts.await().path().resolve(name);
    // Spark has compressed the bytes already. It also allows a shuffle of no partitions.
    String config =
        "format=framed\ncompress=none\nspill_compress=false\ncommit=rename\n"
            + ("partitions=" + Math.max(partitions, 1) + "\n")
            + ("sync=" + sync + "\nttl=" + ttlSeconds + "\n");
    try {
      Files.createDirectory(job);
      names.put(shuffleId, name);
      Files.writeString(job.resolve("config"), config);
    } catch (IOException e) {
      remove(shuffleId);
      throw new UncheckedIOException("Cannot make " + job + " of " + partitions + " partitions", e);
    }
    return name;
  }

  void remove(int shuffleId) {
    String name = names.remove(shuffleId);
    if (name == null) {
      return;
    }
    try {
      delete(mounts.current().path().resolve(name));
    } catch (NoSuchFileException e) {
      LOG.debug("Shuffle {} was gone already", name);
    } catch (IOException | UncheckedIOException e) {
      LOG.warn("Cannot remove shuffle {}, which stays until its ttl", name, e);
    }
  }

  void close() {
    keeper.shutdown();
    names.keySet().forEach(this::remove);
  }

  private static void delete(Path job) throws IOException {
    for (int pass = 1; ; pass++) {
      try (Stream<Path> maps = Files.list(job.resolve("map"))) {
        for (Path map : maps.toList()) {
          Files.deleteIfExists(map);
        }
      }
      try {
        Files.delete(job);
        return;
      } catch (DirectoryNotEmptyException e) {
        // A task that Spark has given up on may still commit.
        if (pass == REMOVAL_PASSES) {
          throw e;
        }
      }
    }
  }

  private void touchAll() {
    for (String name : names.values()) {
      try {
        Path job = mounts.current().path().resolve(name);
        Files.setLastModifiedTime(job, FileTime.from(Instant.now()));
      } catch (IOException e) {
        if (names.containsValue(name)) {
          LOG.warn("Cannot renew the ttl of shuffle {}: {}", name, e.toString());
        }
      }
    }
  }
}
