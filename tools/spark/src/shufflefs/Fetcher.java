package shufflefs;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.FetchFailedException;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.util.TaskCompletionListener;

/**
 * One task's blocks as decoded streams. The node's own come first; meanwhile other threads open
 * the next few remote ones, so that their round trips overlap.
 */
final class Fetcher implements TaskCompletionListener {
  private static final int AHEAD = 8;

  private record Prefetch(Block block, CompletableFuture<BlockFile> file) {}

  private final Mount mount;
  private final Path job;
  private final Executor prefetchers;
  private final ShuffleReadMetricsReporter metrics;
  private final Queue<Block> local = new ArrayDeque<>();
  private final Queue<Block> remote = new ArrayDeque<>();
  private final Queue<Prefetch> ahead = new ArrayDeque<>();
  private BlockFile file;
  private InputStream stream;
  private long unreportedWaitNs;

  Fetcher(
      Mount mount,
      String shuffle,
      List<Block> blocks,
      Executor prefetchers,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    this.mount = mount;
    this.job = mount.path().resolve(shuffle);
    this.prefetchers = prefetchers;
    this.metrics = metrics;
    List<Block> others = new ArrayList<>();
    blocks.forEach(block -> (block.isOn(mount) ? local : others).add(block));
    // Otherwise every reducer would start at the same node.
    Collections.shuffle(others);
    remote.addAll(others);
    context.addTaskCompletionListener(this);
  }

  /** Closes the last stream and returns the next, or null. */
  InputStream next() {
    closeCurrent();
    while (ahead.size() < AHEAD && !remote.isEmpty()) {
      Block block = remote.remove();
      ahead.add(new Prefetch(block, CompletableFuture.supplyAsync(() -> open(block), prefetchers)));
    }
    if (local.isEmpty() && ahead.isEmpty()) {
      return null;
    }
    Block block = local.isEmpty() ? ahead.element().block() : local.remove();
    try {
      long start = System.nanoTime();
      file = block.isOn(mount) ? open(block) : takePrefetched();
      noteWait(System.nanoTime() - start);
      count(block);
      stream = SparkEnv.get().serializerManager().wrapStream(block.first(), file);
      return new Guarded(stream, block);
    } catch (Exception e) { // an IOException is undeclared here
      throw e instanceof IOException failure ? fail(block, failure) : Undeclared.raise(e);
    }
  }

  @Override
  public void onTaskCompletion(TaskContext context) {
    closeCurrent();
    ahead.forEach(prefetch -> prefetch.file().thenAccept(BlockFile::close));
  }

  private BlockFile open(Block block) {
    try {
      return new BlockFile(job.resolve(block.path()));
    } catch (IOException e) {
      throw Undeclared.raise(e);
    }
  }

  private BlockFile takePrefetched() throws InterruptedException {
    try {
      // It stays queued during the wait, so that it is closed if the task is killed.
      BlockFile opened = ahead.element().file().get();
      ahead.remove();
      return opened;
    } catch (ExecutionException e) {
      throw Undeclared.raise(e.getCause());
    }
  }

  private void count(Block block) {
    if (block.isOn(mount)) {
      metrics.incLocalBlocksFetched(1);
      metrics.incLocalBytesRead(file.size());
    } else {
      metrics.incRemoteBlocksFetched(1);
      metrics.incRemoteBytesRead(file.size());
    }
  }

  private void noteWait(long nanoseconds) {
    unreportedWaitNs += nanoseconds;
    long whole = TimeUnit.NANOSECONDS.toMillis(unreportedWaitNs);
    metrics.incFetchWaitTime(whole);
    unreportedWaitNs -= TimeUnit.MILLISECONDS.toNanos(whole);
  }

  private void closeCurrent() {
    if (file == null) {
      return;
    }
    noteWait(file.waitedNs());
    try {
      if (stream != null) {
        stream.close();
      }
    } catch (IOException e) {
      // Only the codec's buffers are at stake.
    } finally {
      file.close();
      file = null;
      stream = null;
    }
  }

  private RuntimeException fail(Block block, IOException cause) {
    String message = "Cannot read " + job.resolve(block.path()) + ": " + cause.getMessage();
    if (!block.isOn(mount) && !mount.isAlive()) {
      // A fetch failure would make Spark rerun the maps of a node that is well.
      return new IllegalStateException(message + "; this mount's daemon has died", cause);
    }
    var id = block.first();
    return Undeclared.raise(
        new FetchFailedException(
            block.location(),
            id.shuffleId(),
            id.mapId(),
            block.mapIndex(),
            id.reduceId(),
            message,
            cause));
  }

  /** Outside the codec, to catch its errors too. */
  private final class Guarded extends FilterInputStream {
    private final Block block;

    Guarded(InputStream in, Block block) {
      super(in);
      this.block = block;
    }

    @Override
    public int read() {
      try {
        return in.read();
      } catch (IOException e) {
        throw fail(block, e);
      }
    }

    @Override
    public int read(byte[] into, int offset, int length) {
      try {
        return in.read(into, offset, length);
      } catch (IOException e) {
        throw fail(block, e);
      }
    }

    @Override
    public long skip(long count) {
      try {
        return in.skip(count);
      } catch (IOException e) {
        throw fail(block, e);
      }
    }

    @Override
    public int available() {
      try {
        return in.available();
      } catch (IOException e) {
        throw fail(block, e);
      }
    }

    /** The fetcher closes it, once, whether or not the deserializer gets to the end. */
    @Override
    public void close() {}
  }
}
