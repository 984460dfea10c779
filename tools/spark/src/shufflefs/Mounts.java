package shufflefs;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.util.ThreadUtils;

/**
 * The mounts of this machine, and every call to them. No interrupt ends a call to a frozen daemon,
 * so calls run on threads of their own, which a task can give up on.
 */
final class Mounts {
  private static final String KEY = "spark.shufflefs.mount";
  private static final long POLL_MS = 100;
  private static final long PROBE_MS = 2000; // for a daemon that is well to answer in
  private static final long RECENT_NS = TimeUnit.SECONDS.toNanos(1);

  /** How often one piece of work starts again because its daemon has. */
  static final int MOST_RESTARTS = 5;

  /** The daemon is there, but answers nothing. */
  static final class Frozen extends IOException {
    private static final long serialVersionUID = 1;

    Frozen(Path path, long milliseconds) {
      super("The daemon of " + path + " has not answered for " + milliseconds + " ms");
    }
  }

  private record Sighting(Mount mount, long timeNs) {}

  private final List<Path> paths;
  private final long patienceMs;
  private final boolean isDriver;
  private final ExecutorService threads = ThreadUtils.newDaemonCachedThreadPool("shufflefs");
  private final Map<Path, CompletableFuture<Mount>> probes = new ConcurrentHashMap<>();
  private volatile Sighting last;

  Mounts(SparkConf conf, boolean isDriver) {
    this.isDriver = isDriver;
    paths =
        Arrays.stream(conf.get(KEY, "").split(",", -1)).map(String::trim).map(Path::of).toList();
    if (!paths.stream().allMatch(Path::isAbsolute)) {
      throw new IllegalArgumentException(KEY + " must be the absolute path of a shufflefs mount");
    }
    patienceMs = conf.getTimeAsMs("spark.shufflefs.mountTimeout", "30s");
  }

  /** This process's own mount, or the next if that does not answer or is being drained. */
  Mount current() throws IOException {
    String executor = isDriver ? "" : SparkEnv.get().executorId();
    long own = executor.matches("\\d{1,18}") ? Long.parseLong(executor) : 0;
    IOException failure = null;
    Mount found = null;
    for (int i = 0; i < paths.size() && (found == null || !found.takesMaps()); i++) {
      Path path = paths.get((int) ((own + i) % paths.size()));
      try {
        Mount mount = result(probe(path), PROBE_MS);
        found = found == null || mount.takesMaps() ? mount : found;
      } catch (TimeoutException e) {
        failure = new Frozen(path, PROBE_MS);
      } catch (IOException e) {
        failure = e;
      }
    }
    last = found == null ? null : new Sighting(found, System.nanoTime());
    if (found != null) {
      return found;
    }
    throw new IOException(
        "No shufflefs mount answers at " + paths + " (" + KEY + "): " + failure.getMessage(),
        failure);
  }

  /** Waits out a daemon's restart, during which a task would use up its attempts. */
  Mount await() throws IOException {
    long start = System.nanoTime();
    while (true) {
      try {
        return current();
      } catch (IOException e) {
        if (TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start) >= patienceMs) {
          throw e;
        }
      }
      try {
        Thread.sleep(POLL_MS);
      } catch (InterruptedException e) {
        throw Undeclared.raise(e);
      }
    }
  }

  /** Saves a look, for callers that can start again if the daemon has. */
  Mount recent() throws IOException {
    Sighting seen = last;
    return seen != null && System.nanoTime() - seen.timeNs < RECENT_NS ? seen.mount : await();
  }

  /**
   * Whether a failure may be down to the daemon having ended, even if another has taken its place,
   * or to a drain having begun.
   */
  boolean hasEnded(Mount mount, IOException failure) throws Frozen {
    if (failure instanceof Frozen frozen) {
      throw frozen;
    }
    try {
      Mount now = call(mount, () -> Mount.at(mount.path()));
      return !now.incarnation().equals(mount.incarnation()) || now.takesMaps() != mount.takesMaps();
    } catch (Frozen frozen) {
      throw frozen;
    } catch (IOException e) {
      return true;
    }
  }

  interface Work<T> {
    T on(Mount mount) throws IOException;
  }

  /** Does the work on the mount that answers, and all over again if its daemon ends meanwhile. */
  <T> T repeatOverRestarts(Work<T> work) throws IOException {
    for (int restarts = 0; ; restarts++) {
      Mount mount = await();
      try {
        return work.on(mount);
      } catch (IOException e) {
        if (restarts == MOST_RESTARTS || !hasEnded(mount, e)) {
          throw e;
        }
      }
    }
  }

  <T> CompletableFuture<T> start(Callable<T> call) {
    CompletableFuture<T> outcome = new CompletableFuture<>();
    threads.execute(
        () -> {
          try {
            outcome.complete(call.call());
          } catch (Throwable thrown) {
            outcome.completeExceptionally(thrown);
          }
        });
    return outcome;
  }

  /** A call may take any time, as long as its daemon answers others. */
  <T> T finish(Mount mount, CompletableFuture<T> call) throws IOException {
    CompletableFuture<Mount> probe = null;
    // Slices are counted, since the clock would also count a pause of this JVM.
    for (long silentMs = 0; silentMs < Math.max(patienceMs, PROBE_MS); silentMs += POLL_MS) {
      try {
        return result(call, POLL_MS);
      } catch (TimeoutException e) {
        if (probe != null && probe.isDone() && !probe.isCompletedExceptionally()) {
          silentMs = 0;
        }
        probe = probe(mount.path());
      }
    }
    throw new Frozen(mount.path(), patienceMs);
  }

  <T> T call(Mount mount, Callable<T> call) throws IOException {
    return finish(mount, start(call));
  }

  /** Nobody waits for it, or hears of its failure. */
  void cleanUpAfter(CompletableFuture<?> call, Callable<?> cleanUp) {
    call.whenComplete((result, failure) -> start(cleanUp));
  }

  /** One at a time for each mount, so that threads do not pile up in a frozen one. */
  private CompletableFuture<Mount> probe(Path path) {
    return probes.compute(
        path,
        (same, running) ->
            running != null && !running.isDone() ? running : start(() -> Mount.at(path)));
  }

  private static <T> T result(CompletableFuture<T> call, long milliseconds)
      throws IOException, TimeoutException {
    try {
      return call.get(milliseconds, TimeUnit.MILLISECONDS);
    } catch (ExecutionException e) {
      throw Undeclared.raise(e.getCause());
    } catch (InterruptedException e) {
      throw Undeclared.raise(e);
    }
  }
}
