package shufflefs;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;

/** The mounts of this machine. */
final class Mounts {
  private static final String KEY = "spark.shufflefs.mount";
  private static final long POLL_MS = 100;

  private final List<Path> paths;
  private final long patienceNs;

  Mounts(SparkConf conf) {
    paths =
        Arrays.stream(conf.get(KEY, "").split(",", -1)).map(String::trim).map(Path::of).toList();
    if (!paths.stream().allMatch(Path::isAbsolute)) {
      throw new IllegalArgumentException(KEY + " must be the absolute path of a shufflefs mount");
    }
    patienceNs =
        TimeUnit.MILLISECONDS.toNanos(conf.getTimeAsMs("spark.shufflefs.mountTimeout", "30s"));
  }

  /** This process's own mount if it answers, or else the next that does. */
  Mount current() throws IOException {
    String executor = SparkEnv.get().executorId();
    long own = executor.matches("\\d{1,18}") ? Long.parseLong(executor) : 0;
    IOException failure = null;
    for (int i = 0; i < paths.size(); i++) {
      try {
        return Mount.at(paths.get((int) ((own + i) % paths.size())));
      } catch (IOException e) {
        failure = e;
      }
    }
    throw new IOException("No shufflefs mount answers at " + paths, failure);
  }

  /** Waits out a daemon's restart, during which a task would use up its attempts. */
  Mount await() {
    long start = System.nanoTime();
    while (true) {
      try {
        return current();
      } catch (IOException e) {
        if (System.nanoTime() - start >= patienceNs) {
          throw new UncheckedIOException(e.getMessage(), e);
        }
      }
      try {
        Thread.sleep(POLL_MS);
      } catch (InterruptedException e) {
        throw Undeclared.raise(e);
      }
    }
  }
}
